from pathlib import Path

from _job import job
from repbench.io.files import write_text
from repbench.pipeline.run_records import read_records
from repbench.report.page import Results, report_page
from repbench.report.study import Study
from repbench.report.table_files import read_tables

with job(snakemake):
    inputs, page = snakemake.input, Path(snakemake.output[0])
    figures = {path.stem: path for path in map(Path, inputs.figures)}
    results = Results(Study(**snakemake.params.study), read_tables(inputs.tables), figures, read_records(page.parent))
    write_text(page, report_page(results))
