from pathlib import Path

import polars as pl

from repbench.job import job
from repbench.analysis.schemas import schema_of
from repbench.frames import read_table, write_table

with job(snakemake):
    for name, path in snakemake.output.items():
        parts = [read_table(part, schema_of(Path(path).stem)) for part in snakemake.input[name]]
        write_table(pl.concat(parts), path, snakemake.params.data)
