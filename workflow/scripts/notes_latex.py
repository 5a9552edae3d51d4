from _job import job
from repbench.io.files import write_text
from repbench.io.frames import read_table
from repbench.report.note_sheets import DESCRIPTIVE, scores_sheet
from repbench.report.note_view import NotesView
from repbench.report.sheet import latex
from repbench.report.topics.note_tables import SCHEMAS, SCORES

with job(snakemake):
    name, view = snakemake.wildcards.name, NotesView(**snakemake.params.view)
    sheet = DESCRIPTIVE.get(name, scores_sheet)(read_table(snakemake.input[0], SCHEMAS.get(name, SCORES)), view)
    write_text(snakemake.output[0], latex(sheet, view, f"notes_{name}"))
