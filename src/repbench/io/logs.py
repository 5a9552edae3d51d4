"""Send a job's messages to the console and to its log, and turn a failure into one clear line."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from repbench.errors import RepbenchError

# Arrow, DuckDB, Polars and safetensors each raise their own type of error, which quotes the system's message.
DISK_FULL_MESSAGES = ("No space left on device", "Disk quota exceeded", "File too large")


@contextmanager
def job_logging(log_path: str) -> Iterator[None]:
    """Send the package's messages to both the console and the log, and end the process on a failure."""
    name = " ".join(Path(log_path.rpartition("logs/")[2].removesuffix(".log")).parts)
    console = logging.StreamHandler(sys.stderr)
    console.setFormatter(logging.Formatter(f"[{name}] %(message)s"))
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
        logger.addHandler(file)
        yield
    except RepbenchError as error:
        logger.error("Error: %s", error)
        sys.exit(1)
    except Exception as error:
        if cause := next((words for words in DISK_FULL_MESSAGES if words in str(error)), None):
            logger.error(
                "Error: can't write under %s: %s. Make room, and run the same command again.", Path.cwd(), cause
            )
        else:
            logger.exception("Unexpected error")
        sys.exit(1)
