from pathlib import Path

from repbench.job import job
from repbench.analysis.tables import read_tables
from repbench.files import write_text
from repbench.report.page import Results, report_page
from repbench.report.study import Study
from repbench.runs.past import records_of

with job(snakemake):
    inputs, page = snakemake.input, Path(snakemake.output[0])
    figures = {path.stem: path for path in map(Path, inputs.figures)}
    results = Results(Study(**snakemake.params.study), read_tables(inputs.tables), figures, records_of(page.parent))
    write_text(page, report_page(results))
