"""The console and `repbench status`, on a run made by hand."""

import io
import logging
import os
import time

import pytest

from helpers.workflow import write
from repbench.cli import main
from repbench.errors import RepbenchError
from repbench.io.logs import JobLog, job_logging, read_log
from repbench.pipeline.console import Console
from repbench.pipeline.journal import Job, Journal
from repbench.pipeline.status import seconds_left, status
from repbench.training.progress import Progress


@pytest.fixture
def journal(tmp_path):
    """A job that reads the data, and four trainings."""
    (tmp_path / "results/ledger").mkdir(parents=True)
    jobs = [Job("results/logs/meds.log", "meds", "Data and labels")]
    jobs += [Job(f"results/logs/train/{arm}.log", "train", "Pretraining", runs_a_model=True) for arm in "abcd"]
    return Journal.begin(tmp_path / "results", "ward", ["results/report.html"], jobs)


def log_of(journal, job, *messages):
    write(journal.results.parent / job.log, "".join(f"2030-01-01 10:00:00,000 {text}\n" for text in messages))


def test_what_a_job_logs_is_read_back(tmp_path, monkeypatch):
    package = logging.getLogger("repbench")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(package, name, getattr(package, name))
    with pytest.raises(SystemExit), job_logging(str(tmp_path / "job.log")):
        package.warning("Warning: one\nof two lines")
        (progress := Progress(1200, "step")).report(1199, 3.0)
        progress.report(1200, 2.0)
        raise KeyError("it")
    expected = JobLog(True, ("one\nof two lines",), "unexpected KeyError: 'it'", "step 1,200 of 1,200, loss 2.500", 0)
    assert read_log(tmp_path / "job.log") == expected
    assert "Traceback" in (tmp_path / "job.log").read_text()


def test_status_says_what_is_done_running_queued_and_failed(journal, capsys):
    console, (meds, running, queued, failed, _) = Console(journal, None), journal.jobs.values()
    log_of(journal, queued, "At step 9 of 9, loss 1.000; 0 s left", "Error: of an earlier run")
    for job in (meds, running, queued, failed):
        console.job_started(job)
    console.job_finished(meds)
    log_of(journal, running, "At step 10 of 500, loss 3.000; 980 s left", "At step 20 of 500, loss 2.500; 600 s left")
    log_of(journal, failed, "Error: A signal stopped it.")
    console.job_failed(failed, "Its status is TIMEOUT.")
    with journal.path.open("a") as file:
        file.write('{"log": "half writ')
    main(["status", "--directory", str(journal.results.parent)])
    printed = capsys.readouterr().out
    for words in (
        "is going: 1 of 5 jobs done",
        "1 of 1 done",
        "0 of 4 done, 2 running, 1 failed",
        "train a: step 20 of 500, loss 2.500, 10 min left",
        "train b: queued",
        "train c: A signal stopped it. Its status is TIMEOUT. (log: results/logs/train/c.log)",
    ):
        assert words in printed


def test_status_tells_a_killed_run_from_one_that_is_going(journal, tmp_path):
    os.utime(journal.path, (0, time.time() - 600))
    assert "has been silent for 10 min, so it was probably killed" in status(journal.results)
    journal.heartbeat()
    assert "is going" in status(journal.results)
    with pytest.raises(RepbenchError, match="No run has begun"):
        status(tmp_path / "other/results")


def test_the_time_left_by_hand(journal):
    meds, first, second, *_ = journal.jobs.values()
    journal.started, meds.state, meds.started, meds.ended = 0, "done", 0, 10
    assert seconds_left(journal, {}, now=10) is None
    first.state = second.state = "running"
    first.started = second.started = 10
    logs = {first.log: JobLog(seconds_left=50), second.log: JobLog(seconds_left=150)}
    # They will last 100 s and 200 s. So the two that wait take 150 s each, and all four share two places.
    assert seconds_left(journal, logs, now=60) == (50 + 150 + 2 * 150) / 2


@pytest.mark.parametrize("is_terminal", [False, True])
def test_each_warning_appears_once_and_the_findings_come_last(journal, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    console = Console(journal, stream)
    console.start()
    for job in journal.jobs.values():
        console.job_started(job)
        log_of(journal, job, "Reading a file", "Warning: [red]odd[/red] units")
        console.update()
        console.job_finished(job)
    write(journal.results / "report.txt", "Train on this.\n")
    console.finish(True, "full.log")
    printed = stream.getvalue()
    assert (printed.count("Warning: [red]odd[/red] units"), printed.count("Reading a file")) == (1, 0)
    assert printed.endswith(f"Train on this.\n\nRead on in {journal.results / 'report.html'}\n")
    assert ("\x1b" in printed, "Pretraining: 4 jobs done" in printed) == (is_terminal, not is_terminal)
    assert "finished after" in status(journal.results)


def test_a_closed_pipe_does_not_end_the_run_and_a_job_that_never_reports_counts_as_failed(journal):
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w"), write_through=True) as stream:
        console = Console(journal, stream)
        console.start()
        console.job_started(journal.jobs["results/logs/meds.log"])
        console.finish(False, "full.log")
    assert "meds: It did not finish. full.log may say why." in status(journal.results)


def test_the_help_of_run_fits_one_screen(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert 10 < len(lines) <= 24
    assert max(map(len, lines)) <= 80
