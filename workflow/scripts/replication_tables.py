from pathlib import Path

from repbench.analysis.replication import read_printed, replication_tables
from repbench.analysis.tables import read_tables
from repbench.frames import write_table
from repbench.job import job

with job(snakemake):
    printed = read_printed(Path(snakemake.input.printed))
    for name, table in replication_tables(read_tables(snakemake.input.tables), printed).items():
        write_table(table, snakemake.output[name], snakemake.params.data)
