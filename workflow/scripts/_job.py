"""What every script does with the `snakemake` object. Scripts import this module first."""

import gc
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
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


def job_devices(snakemake: Any) -> AbstractContextManager[list[Any]]:
    """Claim a torch device for each of the job's ranks."""
    # Most scripts need no torch, which is slow to import.
    from repbench.training.device import claim_devices

    return claim_devices(snakemake.resources.gpu, bool(snakemake.resources.gpu_required), snakemake.threads)


def training_job(snakemake: Any, spec: Any, rate: float, seed: int, resume_folder: str) -> Any:
    """A `TrainingJob` with this job's fingerprint, log and interval between saves."""
    from repbench.training.job import TrainingJob

    params, log = snakemake.params, str(snakemake.log[0])
    minutes, tensorboard = snakemake.config["save_every_minutes"], snakemake.config["tensorboard"]
    return TrainingJob(spec, rate, seed, params.code, params.data, resume_folder, minutes, log, tensorboard)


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
