"""Logging and failure for one workflow job."""

import gc
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from repbench.errors import RepbenchError
from repbench.memory import peak_mb
from repbench.runs.code import code_fingerprint

# Arrow, DuckDB, Polars and safetensors each raise an error of their own, with the system's words in it.
NO_ROOM = ("No space left on device", "Disk quota exceeded", "File too large")

# Scripts import this module first. Collecting garbage while torch or scikit-learn loads takes a third of that time.
USUAL_THRESHOLDS = gc.get_threshold()
gc.set_threshold(200_000)
STARTED = time.monotonic()


@contextmanager
def job(snakemake: Any) -> Iterator[None]:
    """Run a script's body, unless its code is no longer what the run began with."""
    script = Path(str(sys.modules["__main__"].__file__))
    with reporting(snakemake.log[0]):
        if code_fingerprint(script) != snakemake.params.code:
            raise RepbenchError(
                f"The code of {script.name} has changed since this run began, so its results would not match the "
                "others. Run the same command again."
            )
        yield
        # A script may have silenced the package.
        (log := logging.getLogger(__name__)).setLevel(logging.DEBUG)
        log.debug("Done in %.1f s, with a peak of %.0f MB", time.monotonic() - STARTED, peak_mb())


@contextmanager
def reporting(log_path: str) -> Iterator[None]:
    """Send the package's messages to both the console and the log, and end the process on a failure."""
    gc.freeze()
    gc.set_threshold(*USUAL_THRESHOLDS)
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
        if cause := next((words for words in NO_ROOM if words in str(error)), None):
            logger.error(
                "Error: can't write under %s: %s. Make room, and run the same command again.", Path.cwd(), cause
            )
        else:
            logger.exception("Unexpected error")
        sys.exit(1)
