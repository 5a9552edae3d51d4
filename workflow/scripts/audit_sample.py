import logging
from pathlib import Path

from _job import job
from repbench.checks.audit_sample import rewrite_sample
from repbench.cohort.samples import Sampling
from repbench.config.site import Coding
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame

with job(snakemake), atomic_write(snakemake.output[0]) as folder:
    # The stages that run again on the sample would report its counts as if they were the data's.
    logging.getLogger("repbench").setLevel(logging.WARNING)
    params, meds = snakemake.params, Path(snakemake.input.meds)
    samples, sampling = read_frame(snakemake.input.samples, "samples"), Sampling.of(meds, **params.sampling)
    rewritten = rewrite_sample(meds, folder / "meds", samples, Coding(**params.coding), sampling, **params.delay)
    rewritten.save(folder, params.data)
