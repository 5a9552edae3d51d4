"""Write a job's log, with a failure as one clear line, and read back from it how the job is doing."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from repbench.errors import RepbenchError

# Arrow, DuckDB, Polars and safetensors each raise their own type of error, which quotes the system's message.
DISK_FULL_MESSAGES = ("No space left on device", "Disk quota exceeded", "File too large")
# While this is set, jobs print nothing: the run's console reads their logs, and shows what matters.
QUIET_VARIABLE = "REPBENCH_QUIET_JOBS"
TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} ", re.MULTILINE)
PROGRESS = re.compile(r"At (?P<place>.+); (?P<seconds>\d+) s left")


class JobLog(NamedTuple):
    """What a job has said so far."""

    has_begun: bool = False
    warnings: tuple[str, ...] = ()
    error: str | None = None
    progress: str | None = None  # Such as "step 120 of 530, loss 2.310".
    seconds_left: float | None = None


def job_name(log_path: str) -> str:
    """A job is named after its log.

    >>> job_name("results/logs/train/meds/seed-42.log"), job_name("results/notes/logs/corpus.log")
    ('train meds seed-42', 'notes corpus')
    """
    folder, _, name = log_path.removesuffix(".log").rpartition("logs/")
    return " ".join(["notes"] * folder.endswith("notes/") + name.split("/"))


def progress_line(place: str, seconds_left: float) -> str:
    return f"At {place}; {seconds_left:.0f} s left"


def read_log(path: Path, stale_time: int | None = None) -> JobLog:
    """A log that still has the modification time `stale_time` is that of an earlier attempt."""
    try:
        if path.stat().st_mtime_ns == stale_time:
            return JobLog()
        messages = [text.strip() for text in TIMESTAMP.split(path.read_text(encoding="utf-8", errors="replace"))]
    except OSError:
        return JobLog()

    def starting_with(prefix: str) -> list[str]:
        return [message.removeprefix(prefix) for message in messages if message.startswith(prefix)]

    progress = next(filter(None, map(PROGRESS.fullmatch, reversed(messages))), None)
    return JobLog(
        has_begun=True,
        warnings=tuple(starting_with("Warning: ")),
        error=next((text.partition("\nTraceback")[0] for text in reversed(starting_with("Error: "))), None),
        progress=progress["place"] if progress else None,
        seconds_left=float(progress["seconds"]) if progress else None,
    )


@contextmanager
def job_logging(log_path: str) -> Iterator[None]:
    """Send the package's messages to the log and to standard error, and end the process on a failure."""
    console = logging.StreamHandler(sys.stderr)
    console.setFormatter(logging.Formatter(f"[{job_name(log_path)}] %(message)s"))
    console.setLevel(logging.INFO)
    logger = logging.getLogger("repbench")
    logger.setLevel(logging.DEBUG)
    logger.handlers = [console]
    logger.propagate = False
    # On a full disk, logging would print a traceback for each line that it loses.
    logging.raiseExceptions = False
    try:
        file = logging.FileHandler(log_path, encoding="utf-8")
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.handlers = [file] if os.environ.get(QUIET_VARIABLE) else [file, console]
        yield
    except RepbenchError as error:
        logger.error("Error: %s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        logger.error("Error: It was interrupted.")
        sys.exit(1)
    except Exception as error:
        if cause := next((words for words in DISK_FULL_MESSAGES if words in str(error)), None):
            logger.addHandler(console)  # The log may have no room for this.
            logger.error(
                "Error: can't write under %s: %s. Make room, and run the same command again.", Path.cwd(), cause
            )
        else:
            logger.exception("Error: unexpected %s: %s", type(error).__name__, str(error).partition("\n")[0])
        sys.exit(1)
