"""Say how a run is doing, for `repbench status` and for the console."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean, median

from repbench.errors import RepbenchError
from repbench.io.logs import JobLog
from repbench.pipeline.journal import Job, Journal
from repbench.report.wording import counted

Logs = Mapping[str, JobLog]  # Of the running jobs, by path.

# A run that is going touches its journal every few seconds. A shared file system may take a minute to show that.
SILENT_SECONDS = 120
BAR_WIDTH = 20
# By the name of a file in workflow/rules/, in the order in which they are shown.
STAGES = {
    "cohort": "Data and labels",
    "tokens": "Tokens",
    "checks": "Checks",
    "model": "Pretraining",
    "evaluation": "Evaluation",
    "readouts": "Other readouts",
    "transfer": "Transfer",
    "notes_with_events": "Notes with events",
    "notes": "Notes",
    "notes_report": "Notes' evaluation",
    "report": "Report",
}
TRAINING_STAGES = [STAGES[name] for name in ("model", "readouts", "notes")]


def status(results: Path) -> str:
    """What is done, running and failed in the latest run of this results folder."""
    if not (journal := Journal.read(results)):
        raise RepbenchError(f"No run has begun in {results.absolute().parent}. Give the run's folder as --directory.")
    now, logs, last_sign = time.time(), running_logs(journal), journal.path.stat().st_mtime
    is_going = not journal.ended and now - last_sign < SILENT_SECONDS
    if is_going:
        state = f"is going: {overall_line(journal, logs, now)}"
    elif journal.ended:
        state = f"{'finished' if journal.succeeded else 'stopped'} after {duration(journal.ended - journal.started)}"
    else:
        state = f"has been silent for {duration(now - last_sign)}, so it was probably killed"
    began = time.strftime("%Y-%m-%d %H:%M", time.localtime(journal.started))
    parts = {
        f"The run on {journal.data_name} that began at {began} {state}.": stage_lines(journal),
        "Running:" if is_going else "Unfinished:": running_lines(journal, logs),
        "Failed:": [f"{job.name}: {job.cause} (log: {job.log})" for job in journal.in_state("failed")],
        "Trained:": list(_trained_lines(journal)),
    }
    paragraphs = ["\n  ".join([heading, *lines]) for heading, lines in parts.items() if lines]
    if not is_going:
        paragraphs += findings(journal) if journal.succeeded else ["The same command goes on from there."]
    return "\n\n".join(paragraphs)


def running_logs(journal: Journal) -> Logs:
    return {job.log: journal.log_of(job) for job in journal.in_state("running")}


def findings(journal: Journal) -> list[str]:
    """The opening of each page that the run ends in, and where the page is."""
    pages = (journal.results.parent.absolute() / page for page in journal.pages)
    openings = {page: page.with_suffix(".txt") for page in pages}
    return [
        f"{text.read_text(encoding='utf-8')}\nRead on in {page}" for page, text in openings.items() if text.exists()
    ]


def by_stage(journal: Journal) -> dict[str, list[Job]]:
    stages = defaultdict(list)
    for job in journal.jobs.values():
        stages[job.stage].append(job)
    return stages


def stage_lines(journal: Journal) -> list[str]:
    lines, stages = [], by_stage(journal)
    for stage, jobs in stages.items():
        states = [job.state for job in jobs]
        bar = "#" * (BAR_WIDTH * states.count("done") // len(jobs))
        others = "".join(f", {states.count(state)} {state}" for state in ("running", "failed") if state in states)
        name = stage.ljust(max(map(len, stages)))
        lines.append(f"{name}  [{bar:.<{BAR_WIDTH}}]  {states.count('done')} of {len(jobs)} done{others}")
    return lines


def running_lines(journal: Journal, logs: Logs) -> list[str]:
    lines = []
    for path, log in logs.items():
        left = f", {duration(log.seconds_left)} left" if log.seconds_left else ""
        lines.append(f"{journal.jobs[path].name}: {log.progress or ('begun' if log.has_begun else 'queued')}{left}")
    return lines


def _trained_lines(journal: Journal) -> Iterator[str]:
    for job in journal.in_state("done"):
        if job.runs_a_model and (place := journal.log_of(job).progress) and "loss" in place:
            yield f"{job.name}: {place}"


def jobs_done(journal: Journal) -> str:
    return f"{len(journal.in_state('done'))} of {counted(len(journal.jobs), 'job')}"


def overall_line(journal: Journal, logs: Logs, now: float) -> str:
    left = seconds_left(journal, logs, now)
    outlook = "time left not known" if not left else f"about {duration(left)} left"
    return f"{jobs_done(journal)} done in {duration(now - journal.started)}, {outlook}"


def seconds_left(journal: Journal, logs: Logs, now: float) -> float | None:
    """The time that the unfinished jobs need, with as many running at once as so far. None if it can't be told yet."""
    durations = _expected_durations(journal, logs, now)
    if not durations:
        return None
    done, running = journal.in_state("done"), journal.in_state("running")
    remaining = [max(0, durations[job.log] - (now - job.started)) for job in running]
    remaining += [durations[job.log] for job in journal.in_state("waiting")]
    busy_seconds = sum(job.ended - job.started for job in done) + sum(now - job.started for job in running)
    jobs_at_once = max(1, len(running), busy_seconds / max(1, now - journal.started))
    # Running jobs side by side doesn't shorten the longest.
    return max([sum(remaining) / jobs_at_once, *remaining])


def _expected_durations(journal: Journal, logs: Logs, now: float) -> dict[str, float] | None:
    """Each job's seconds from start to end, by its log. Where that is not known, it is that of the jobs most like it.

    There is no estimate until a model of each stage has shown its pace, since those jobs take most of the time.
    """
    known = {job.log: job.ended - job.started for job in journal.in_state("done")}
    for path, log in logs.items():
        if log.seconds_left:
            known[path] = now - journal.jobs[path].started + log.seconds_left
    if not known:
        return None
    alike: dict[object, list[float]] = defaultdict(list)
    for path, seconds in known.items():
        job = journal.jobs[path]
        alike[job.rule].append(seconds)
        alike[job.stage, job.runs_a_model].append(seconds)
    means = {key: fmean(seconds) for key, seconds in alike.items()}
    typical, guessed = median(known.values()), {}
    for job in (*journal.in_state("running"), *journal.in_state("waiting")):
        mean = means.get(job.rule, means.get((job.stage, job.runs_a_model)))
        if mean is None and job.runs_a_model and job.stage in TRAINING_STAGES:
            return None
        guessed[job.log] = typical if mean is None else mean
    return guessed | known


def duration(seconds: float) -> str:
    """A length of time, rounded for a reader.

    >>> duration(42.4), duration(200), duration(8_000), duration(200_000)
    ('42 s', '3 min', '2 h 13 min', '55 h 33 min')
    """
    hours, minutes = divmod(round(seconds / 60), 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
