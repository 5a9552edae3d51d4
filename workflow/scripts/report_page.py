from pathlib import Path

from _job import job
from repbench.io.files import write_text
from repbench.pipeline.run_records import read_records
from repbench.report.notes_page import NotesFindings
from repbench.report.page import Results, opening_text, report_page
from repbench.report.view import Study

with job(snakemake):
    inputs, page, of_notes = snakemake.input, Path(snakemake.output.page), Path(snakemake.params.notes["path"])
    notes = NotesFindings.load(of_notes) if of_notes.exists() else None
    study = Study(**snakemake.params.study)
    results = Results.read(study, inputs.skipped, inputs.figures, read_records(page.parent), notes)
    write_text(page, report_page(results))
    write_text(snakemake.output.text, opening_text(results))
