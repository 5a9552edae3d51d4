from pathlib import Path

from _job import job
from repbench.io.frames import read_frame
from repbench.tokens.counts import COUNTED_COLUMNS, count_training

with job(snakemake):
    inputs = snakemake.input
    counts = count_training(
        (read_frame(path, "events", COUNTED_COLUMNS) for path in inputs.events),
        read_frame(inputs.admissions, "admissions"),
        read_frame(inputs.codes, "codes"),
        snakemake.wildcards.cohort,
        snakemake.params.min_patients,
    )
    counts.save(Path(snakemake.output[0]), snakemake.params.data)
