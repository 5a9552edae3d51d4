"""The state of each job of the latest run, in a file that `repbench status` can read from any machine."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from repbench.io import storage
from repbench.io.logs import JobLog, job_name, read_log
from repbench.pipeline.provenance import LEDGER

# A line of JSON for the run, and then one for each change. A later line on a job replaces the earlier ones.
JOURNAL = f"{LEDGER}/journal.jsonl"
State = Literal["waiting", "running", "done", "failed"]


@dataclass
class Job:
    log: str  # Its path from the run's folder. No two jobs share one.
    rule: str
    stage: str
    runs_a_model: bool = False
    state: State = "waiting"  # On a cluster, a job in the queue counts as running.
    started: float = 0
    ended: float = 0
    cause: str | None = None  # Of its last failure.
    stale_log_time: int | None = None  # On a cluster, an earlier attempt's log stays until the job leaves the queue.

    @property
    def name(self) -> str:
        return job_name(self.log)


@dataclass
class Journal:
    """Only the process that holds the folder's lock writes to it."""

    results: Path
    data_name: str
    started: float
    pages: list[str]  # Those that the run ends in, by their path from the run's folder.
    jobs: dict[str, Job] = field(default_factory=dict)
    ended: float | None = None
    succeeded: bool = False

    @classmethod
    def begin(cls, results: Path, data_name: str, pages: list[str], jobs: Iterable[Job]) -> Self:
        journal = cls(results, data_name, time.time(), pages, {job.log: job for job in jobs})
        journal.path.unlink(missing_ok=True)
        header = storage.stamp("journal", data_name) | {"started": journal.started, "pages": pages}
        journal._append(header, *map(asdict, journal.jobs.values()))
        return journal

    @classmethod
    def read(cls, results: Path) -> Self | None:
        """None if no run has begun here."""
        try:
            # What follows the last line break is still being written.
            header, *changes = map(json.loads, (results / JOURNAL).read_text(encoding="utf-8").split("\n")[:-1])
        except (FileNotFoundError, ValueError):
            return None
        storage.check_stamp(header, "journal", results / JOURNAL)
        jobs = {change["log"]: Job(**change) for change in changes if "log" in change}
        ending: dict[str, Any] = next((change for change in changes if "succeeded" in change), {})
        return cls(results, header["data"], header["started"], header["pages"], jobs, **ending)

    @property
    def path(self) -> Path:
        return self.results / JOURNAL

    def in_state(self, state: State) -> list[Job]:
        return [job for job in self.jobs.values() if job.state == state]

    def log_of(self, job: Job) -> JobLog:
        return read_log(self.results.parent / job.log, job.stale_log_time)

    def record(self, job: Job, state: State, cause: str | None = None) -> None:
        job.state, job.cause = state, cause
        if state == "running":
            job.started = time.time()
            with suppress(OSError):
                job.stale_log_time = (self.results.parent / job.log).stat().st_mtime_ns
        else:
            job.ended = time.time()
        self._append(asdict(job))

    def end(self, succeeded: bool) -> None:
        self.ended, self.succeeded = time.time(), succeeded
        self._append({"ended": self.ended, "succeeded": succeeded})

    def heartbeat(self) -> None:
        """Touch the file, so that `repbench status` can tell a live run from one that was killed."""
        with suppress(OSError):
            self.path.touch()

    def _append(self, *lines: dict[str, Any]) -> None:
        # On a full disk the jobs say what is wrong, and this must not get in their way.
        with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write("".join(json.dumps(line) + "\n" for line in lines))
