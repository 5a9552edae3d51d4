"""Logging and failure for one workflow job."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from repbench.errors import RepbenchError


@contextmanager
def job(log_path: str) -> Iterator[None]:
    """Send the package's messages to both the console and the log, and end the process on a failure."""
    name = " ".join(Path(log_path.rpartition("logs/")[2].removesuffix(".log")).parts)
    console = logging.StreamHandler(sys.stderr)
    console.setFormatter(logging.Formatter(f"[{name}] %(message)s"))
    file = logging.FileHandler(log_path, mode="w", encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("repbench")
    logger.setLevel(logging.INFO)
    logger.handlers = [console, file]
    logger.propagate = False
    try:
        yield
    except RepbenchError as error:
        logger.error("Error: %s", error)
        sys.exit(1)
    except Exception:
        logger.exception("Unexpected error")
        sys.exit(1)
