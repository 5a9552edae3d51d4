from pathlib import Path

import polars as pl

from _job import job
from repbench.cohort.events import EVENT_COUNTS_SCHEMA
from repbench.io.frames import read_table, write_table
from repbench.report.preflight_tables import events_table, skipped_table
from repbench.sources.layout import read_description

with job(snakemake):
    inputs, output, data = snakemake.input, snakemake.output, snakemake.params.data
    source = read_description(Path(inputs.meds))
    joined = [read_table(path, EVENT_COUNTS_SCHEMA) for path in inputs.counts]
    histories = read_table(inputs.history_counts, EVENT_COUNTS_SCHEMA) if inputs.history_counts else None
    write_table(events_table(source["event_counts"], joined, histories), output.events, data)
    write_table(pl.DataFrame(source["column_counts"]), output.columns, data)
    write_table(skipped_table(snakemake.params.skipped), output.skipped, data)
