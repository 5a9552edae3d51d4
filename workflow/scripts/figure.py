from _job import job
from repbench.report.figures import save_figure
from repbench.report.table_files import read_tables
from repbench.report.view import View

with job(snakemake):
    (table,) = read_tables(snakemake.input).values()
    save_figure(
        snakemake.wildcards.figure, table, View(**snakemake.params.view), snakemake.output.pdf, snakemake.output.png
    )
