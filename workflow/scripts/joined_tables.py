import polars as pl

from _job import job
from repbench.evaluation.recommendation import RECOMMENDED
from repbench.evaluation.verdicts import VERDICTS
from repbench.io.frames import read_table, write_table
from repbench.studies.probing import PROBING

SCHEMAS = {"verdicts": VERDICTS, "recommended": RECOMMENDED, "probing": PROBING}

with job(snakemake):
    for name, path in snakemake.output.items():
        parts = [read_table(part, SCHEMAS[name]) for part in snakemake.input[name]]
        write_table(pl.concat(parts), path, snakemake.params.data)
