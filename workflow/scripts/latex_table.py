from _job import job
from repbench.io.files import write_text
from repbench.report.sheet import latex
from repbench.report.sheets import sheet_of
from repbench.report.table_files import read_tables
from repbench.report.view import View

with job(snakemake):
    name, view = snakemake.wildcards.table, View(**snakemake.params.view)
    write_text(snakemake.output[0], latex(sheet_of(name, read_tables(snakemake.input), view), view, name))
