import polars as pl

from _job import job
from repbench.evaluation.tables import PROBING, RECOMMENDED, VERDICTS
from repbench.io.frames import read_table, write_table

SCHEMAS = {"verdicts": VERDICTS, "recommended": RECOMMENDED, "probing": PROBING}

with job(snakemake):
    for name, path in snakemake.output.items():
        parts = [read_table(part, SCHEMAS[name]) for part in snakemake.input[name]]
        write_table(pl.concat(parts), path, snakemake.params.data)
