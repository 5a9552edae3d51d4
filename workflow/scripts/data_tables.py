from pathlib import Path

import polars as pl

from repbench.job import job
from repbench.frames import read_table, write_table
from repbench.report.tables import FATES, events_table, skipped_table
from repbench.sources.layout import read_description

with job(snakemake):
    inputs, output, data = snakemake.input, snakemake.output, snakemake.params.data
    source, fates = read_description(Path(inputs.meds)), [read_table(path, FATES) for path in inputs.fates]
    write_table(events_table(source["event_counts"], fates), output.events, data)
    write_table(pl.DataFrame(source["column_counts"]), output.columns, data)
    write_table(skipped_table(snakemake.params.skipped), output.skipped, data)
