"""Ask Slurm for the states of a run's jobs, including jobs that Slurm no longer lists."""

import os
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# Where Slurm's commands find their cluster, if not in /etc.
CONF_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER")
QUERY_SECONDS = 60
ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "TIMEOUT"}


class QueryError(Exception):
    """A command failed or took too long, which says nothing about the jobs."""


@dataclass
class JobStates:
    """Polls squeue, and falls back on sacct and on the jobs' receipts."""

    run_name: str
    receipts: Path  # A job that succeeds leaves a file here, named by its id.
    grace_seconds: float  # How long a receipt, or a requeued job, may take to show.
    warn: Callable[[str], object]
    clock: Callable[[], float] = time.monotonic
    _unresolved_since: dict[str, float] = field(default_factory=dict)

    def poll(self, jobs: Collection[str], clusters: Collection[str] = ()) -> dict[str, str]:
        """The states of these submitted jobs, by id. A job whose state can't be told yet is left out."""
        try:
            listed = self._listed(clusters)
        except QueryError as error:
            self.warn(f"{error} The jobs are left as they are until squeue answers.")
            return {}
        states = {job: listed[job] for job in jobs if job in listed}
        if vanished := [job for job in jobs if job not in listed]:
            states |= self._last_states(vanished)

        # Slurm may requeue a job whose node failed, and it may not.
        now = self.clock()
        unresolved = [job for job in jobs if states.get(job, "NODE_FAIL") == "NODE_FAIL"]
        self._unresolved_since = {job: self._unresolved_since.get(job, now) for job in unresolved}
        for job, since in self._unresolved_since.items():
            if now - since > self.grace_seconds:
                self.warn(f"Slurm no longer runs job {job}, and nothing shows that it succeeded.")
                states[job] = "FAILED"
        return states

    def _listed(self, clusters: Collection[str]) -> dict[str, str]:
        # Without --all, a job in a hidden partition would seem to have vanished.
        squeue = ["squeue", "--all", "--array", "--states=all", "--format=%i|%T", f"--name={self.run_name}"]
        listed = _query(squeue)
        for cluster in clusters:
            listed |= _query([*squeue, f"--clusters={cluster}"])
        return listed

    def _last_states(self, jobs: Sequence[str]) -> dict[str, str]:
        """How these jobs ended, by the accounting database or, where that is absent or lags, by their receipts."""
        sacct = ["sacct", "--allocations", "--parsable2", "--format=JobID,State", "--clusters=all"]
        try:
            recorded = _query([*sacct, f"--name={self.run_name}", f"--jobs={','.join(jobs)}"])
        except QueryError:
            recorded = {}
        # Listing the folder also renews what NFS has cached of it.
        succeeded = {path.name for path in self.receipts.glob("*")}
        ended = {job: recorded[job] for job in jobs if recorded.get(job) in ENDED}
        return {job: "COMPLETED" for job in jobs if job in succeeded} | ended


def job_id(environment: Mapping[str, str]) -> str:
    """The id of the job that has this environment, as squeue writes it."""
    if "SLURM_ARRAY_TASK_ID" in environment:
        return f"{environment['SLURM_ARRAY_JOB_ID']}_{environment['SLURM_ARRAY_TASK_ID']}"
    return environment["SLURM_JOB_ID"]


def _query(command: Sequence[str]) -> dict[str, str]:
    """Run a command that prints `ID|STATE` lines."""
    # A user's SQUEUE_PARTITION and the like would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        result = subprocess.run(
            [*command, "--noheader"], capture_output=True, errors="replace", env=environment, timeout=QUERY_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise QueryError(f"{command[0]} gave no answer in {QUERY_SECONDS} s.") from None
    except OSError as error:
        raise QueryError(f"Can't run {command[0]}: {error.strerror}.") from None
    if result.returncode:
        raise QueryError(f"{command[0]} failed: {result.stderr.strip().rstrip('.')}.")
    rows = (line.split("|") for line in result.stdout.splitlines())
    # sacct writes "CANCELLED by 1000".
    states = {row[0].strip(): row[1].split()[0] for row in rows if row[1:] and row[1].strip()}
    # A job that was pre-empted and requeued is PENDING. One that stays PREEMPTED will never run again.
    return {job: "CANCELLED" if state == "PREEMPTED" else state for job, state in states.items()}
