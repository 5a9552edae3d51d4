from pathlib import Path

from _job import job
from repbench.config.outcomes import Outcome
from repbench.io.files import write_text
from repbench.io.frames import read_table
from repbench.io.storage import read_json
from repbench.report.preflight import preflight_page

with job(snakemake):
    tables = {Path(path).stem: read_table(path) for path in snakemake.input.tables}
    audits = [read_json(path, "audit") for path in snakemake.input.audits]
    outcomes = {name: Outcome(**plain) for name, plain in snakemake.params.outcomes.items()}
    page, opening = preflight_page(tables, audits, outcomes, snakemake.params.run)
    write_text(snakemake.output.page, page)
    write_text(snakemake.output.text, opening)
