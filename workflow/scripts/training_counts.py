from pathlib import Path

from _job import job
from repbench.cohort.events import StoredShards
from repbench.io.frames import read_frame
from repbench.tokens.counts import COUNTED_COLUMNS, count_training

with job(snakemake):
    inputs = snakemake.input
    counts = count_training(
        StoredShards(inputs.events, COUNTED_COLUMNS),
        read_frame(inputs.members, Path(inputs.members).stem),
        read_frame(inputs.codes, "codes"),
        snakemake.params.cohort,
        snakemake.params.min_patients,
    )
    counts.save(Path(snakemake.output[0]), snakemake.params.data)
