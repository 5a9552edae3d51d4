from _job import job
from repbench.io.files import write_text
from repbench.report.notes_page import NotesFindings
from repbench.report.view import NotesView

with job(snakemake):
    params, output = snakemake.params, snakemake.output
    notes = NotesFindings.gather([(name, NotesView(**view)) for name, view in params.topics], params.is_pilot)
    notes.save(output.findings, params.data)
    write_text(output.page, notes.page())
    write_text(output.text, notes.text())
