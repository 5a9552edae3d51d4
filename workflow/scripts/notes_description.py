from pathlib import Path

from _job import job
from repbench.io.frames import write_table
from repbench.report.topics.note_cohorts import describe

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    folders = Path(inputs.corpus), list(map(Path, inputs.tasks)), Path(inputs.tokens)
    for name, table in describe(*folders, params.segment_hours, params.phenotypes).items():
        write_table(table, snakemake.output[name], params.data)
