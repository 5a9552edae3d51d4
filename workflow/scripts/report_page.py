from pathlib import Path

from _job import job
from repbench.io.files import write_text
from repbench.pipeline.run_records import read_records
from repbench.report.page import Results, report_page
from repbench.report.view import Study

with job(snakemake):
    inputs, page = snakemake.input, Path(snakemake.output[0])
    results = Results.read(Study(**snakemake.params.study), inputs.skipped, inputs.figures, read_records(page.parent))
    write_text(page, report_page(results))
