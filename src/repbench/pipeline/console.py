"""What a run prints in place of Snakemake's log: its progress by stage, each warning once, and the findings."""

import threading
import time
from contextlib import suppress
from typing import TextIO

from rich.console import Console as Terminal
from rich.live import Live
from rich.text import Text

from repbench.pipeline import status
from repbench.pipeline.journal import Job, Journal
from repbench.report.wording import counted

SECONDS_BETWEEN_UPDATES = 2
# Output that is not a terminal gets a line of progress after this long, or after a tenth of the time so far.
SECONDS_BETWEEN_LINES = 60
MAX_RUNNING_SHOWN = 8


class Console:
    """Keeps the journal up to date, and reports on it to `stream`, if there is one."""

    def __init__(self, journal: Journal, stream: TextIO | None) -> None:
        self.journal, self.stream = journal, stream
        self._said: set[str] = set()
        self._last_line = journal.started
        self._lock, self._is_closed = threading.RLock(), threading.Event()
        self._live = None
        if stream and stream.isatty() and (terminal := Terminal(file=stream)).is_interactive:
            self._live = Live(console=terminal, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)

    def start(self) -> None:
        self.say(f"Running {counted(len(self.journal.jobs), 'job')} on {self.journal.data_name}.")
        if self._live:
            self._live.start()
        threading.Thread(target=self._keep_updating, daemon=True).start()

    def say(self, text: str, style: str = "") -> None:
        # A closed pipe or terminal must not end the run.
        with suppress(OSError):
            if self._live:
                self._live.console.print(Text(text, style), soft_wrap=True)
            elif self.stream:
                print(text, file=self.stream, flush=True)

    def warn(self, text: str, prefix: str = "") -> None:
        """Many jobs may give one warning. It is shown for the first."""
        with self._lock:
            if text not in self._said:
                self._said.add(text)
                self.say(prefix + text, "yellow")

    def job_started(self, job: Job) -> None:
        with self._lock:
            if job.state == "failed":
                self.say(f"[{job.name}] Trying again.")
            self.journal.record(job, "running")

    def job_finished(self, job: Job) -> None:
        with self._lock:
            self.journal.record(job, "done")
            self._warn_for(job, self.journal.log_of(job).warnings)
            of_stage = status.by_stage(self.journal)[job.stage]
            if not self._live and all(each.state == "done" for each in of_stage):
                elapsed = status.duration(job.ended - self.journal.started)
                self.say(f"{job.stage}: {counted(len(of_stage), 'job')} done, after {elapsed}.")

    def job_failed(self, job: Job, scheduler_message: str | None) -> None:
        log = self.journal.log_of(job)
        causes = filter(None, (log.error, scheduler_message))
        cause = " ".join(causes) or "Its log gives no cause. It may have been killed, as for its memory."
        with self._lock:
            self.journal.record(job, "failed", cause)
            self._warn_for(job, log.warnings)
            self.say(f"[{job.name}] Error: {cause}\n  Its log is {job.log}", "red")

    def finish(self, succeeded: bool, full_log: str) -> None:
        journal = self.journal
        for job in journal.in_state("running"):
            journal.record(job, "failed", f"It did not finish. {full_log} may say why.")
        journal.end(succeeded)
        self.close()
        done = status.jobs_done(journal)
        elapsed = status.duration(time.time() - journal.started)
        self.say(f"{'Finished' if succeeded else 'Stopped after'} {done} in {elapsed}. Snakemake's log is {full_log}")
        if succeeded:
            for text in status.findings(journal):
                self.say(f"\n{text}")
        else:
            failed = len(journal.in_state("failed"))
            advice = f"{counted(failed, 'job')} failed, and `repbench status` says why. " if failed else ""
            self.say(f"{advice}The same command goes on from here.")

    def close(self) -> None:
        """Draw the last state, and give the terminal its cursor back."""
        if not self._is_closed.is_set():
            self._is_closed.set()
            if self._live:
                with self._lock, suppress(OSError):
                    self._live.update(Text("\n".join(status.stage_lines(self.journal))))
                    self._live.stop()

    def update(self) -> None:
        journal, now = self.journal, time.time()
        journal.heartbeat()
        logs = status.running_logs(journal)
        with self._lock:
            if self._is_closed.is_set():
                return
            for path, log in logs.items():
                self._warn_for(journal.jobs[path], log.warnings)
            overall = f"{status.overall_line(journal, logs, now)}."
            if self._live:
                running = [f"  {line}" for line in status.running_lines(journal, logs)[:MAX_RUNNING_SHOWN]]
                lines = [*status.stage_lines(journal), overall, *running]
                self._live.update(Text("\n".join(lines), no_wrap=True, overflow="ellipsis"), refresh=True)
            elif now - self._last_line >= max(SECONDS_BETWEEN_LINES, (now - journal.started) / 10):
                self._last_line = now
                stages = dict.fromkeys(journal.jobs[path].stage for path in logs)
                self.say(f"{overall} Now: {', '.join(stages)}." if stages else overall)

    def _keep_updating(self) -> None:
        while not self._is_closed.wait(SECONDS_BETWEEN_UPDATES):
            with suppress(OSError):
                self.update()

    def _warn_for(self, job: Job, warnings: tuple[str, ...]) -> None:
        for warning in warnings:
            self.warn(f"Warning: {warning}", prefix=f"[{job.name}] ")
