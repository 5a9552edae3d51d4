from pathlib import Path

from _job import job
from repbench.cohort.events import EventJoiner
from repbench.io.frames import read_frame, write_table

with job(snakemake):
    inputs = snakemake.input
    joining = EventJoiner(
        Path(inputs.meds),
        read_frame(inputs.stays, "stays"),
        read_frame(inputs.codes, "codes"),
        drop_duplicates=snakemake.params.duplicates == "drop",
    )
    counts = joining.write(int(snakemake.wildcards.shard), snakemake.output.events, snakemake.params.data)
    write_table(counts, snakemake.output.counts, snakemake.params.data)
