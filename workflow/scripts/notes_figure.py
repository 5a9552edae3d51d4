from _job import job
from repbench.io.frames import read_table
from repbench.report.figures import save_drawing
from repbench.report.note_figure import note_figure
from repbench.report.note_view import NotesView
from repbench.report.topics.note_tables import SCORES

with job(snakemake):
    scores, view = read_table(snakemake.input[0], SCORES), NotesView(**snakemake.params.view)
    save_drawing(lambda: note_figure(scores, view), view, snakemake.output.pdf, snakemake.output.png)
