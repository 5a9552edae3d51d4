from repbench.job import job
from repbench.analysis.replication import Printed, replication_tables
from repbench.analysis.tables import read_tables
from repbench.frames import write_table

with job(snakemake):
    printed = Printed.parse(snakemake.params.printed, "config/paper_results.yaml")
    for name, table in replication_tables(read_tables(snakemake.input), printed).items():
        write_table(table, snakemake.output[name], snakemake.params.data)
