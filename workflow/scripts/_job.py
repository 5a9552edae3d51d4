"""What every script does with the `snakemake` object. Scripts import this module first."""

import gc
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from repbench.errors import RepbenchError
from repbench.io.logs import job_logging
from repbench.io.memory import peak_mb
from repbench.pipeline.fingerprints import code_fingerprint

# Collecting garbage while torch or scikit-learn loads takes a third of that time.
USUAL_THRESHOLDS = gc.get_threshold()
gc.set_threshold(200_000)
STARTED = time.monotonic()


@contextmanager
def job(snakemake: Any) -> Iterator[None]:
    """Run a script's body, unless its code is no longer what the run began with."""
    gc.freeze()
    gc.set_threshold(*USUAL_THRESHOLDS)
    script = Path(str(sys.modules["__main__"].__file__))
    with job_logging(snakemake.log[0]):
        if code_fingerprint(script) != snakemake.params.code:
            raise RepbenchError(
                f"The code of {script.name} has changed since this run began, so its results would not match the "
                "others. Run the same command again."
            )
        yield
        # A script may have silenced the package.
        (log := logging.getLogger("repbench.job")).setLevel(logging.DEBUG)
        log.debug("Done in %.1f s, with a peak of %.0f MB", time.monotonic() - STARTED, peak_mb())
