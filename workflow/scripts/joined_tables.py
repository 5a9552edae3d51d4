from pathlib import Path

import polars as pl

from _job import job
from repbench.io.frames import read_table, write_table
from repbench.report.schemas import schema_of

with job(snakemake):
    for name, path in snakemake.output.items():
        parts = [read_table(part, schema_of(Path(path).stem)) for part in snakemake.input[name]]
        write_table(pl.concat(parts), path, snakemake.params.data)
