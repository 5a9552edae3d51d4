import logging
from pathlib import Path

from _job import job
from repbench.checks.audit_sample import rewrite_sample
from repbench.config.site import Coding
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame

with job(snakemake), atomic_write(snakemake.output[0]) as folder:
    # The stages that run again on the sample would report its counts as if they were the data's.
    logging.getLogger("repbench").setLevel(logging.WARNING)
    params = snakemake.params
    admissions, coding = read_frame(snakemake.input.admissions, "admissions"), Coding(**params.coding)
    rewritten = rewrite_sample(
        Path(snakemake.input.meds), folder / "meds", admissions, coding, params.observation_hours, params.keep_settled
    )
    rewritten.save(folder, params.data)
