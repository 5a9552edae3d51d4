from _job import job
from repbench.io.frames import write_table
from repbench.report.table_files import read_tables
from repbench.report.topics.replication import Printed, replication_tables

with job(snakemake):
    printed = Printed.parse(snakemake.params.printed, "config/paper_results.yaml")
    for name, table in replication_tables(read_tables(snakemake.input), printed).items():
        write_table(table, snakemake.output[name], snakemake.params.data)
