from pathlib import Path

from repbench.job import job
from repbench.cohort.events import shard_events
from repbench.frames import read_frame, write_frame, write_table

with job(snakemake):
    inputs = snakemake.input
    events, fates = shard_events(
        Path(inputs.meds),
        int(snakemake.wildcards.shard),
        read_frame(inputs.stays, "stays"),
        read_frame(inputs.admissions, "admissions"),
        read_frame(inputs.codes, "codes"),
        drop_duplicates=snakemake.params.duplicates == "drop",
    )
    write_frame(events, snakemake.output.events, "events", snakemake.params.data)
    write_table(fates, snakemake.output.fates, snakemake.params.data)
