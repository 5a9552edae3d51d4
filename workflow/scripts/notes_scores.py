from _job import job
from repbench.io.frames import read_table, write_table
from repbench.report.topics.note_tables import NOTE_VERDICTS, gathered, scores_table

with job(snakemake):
    metrics, comparisons = gathered(snakemake.input.metrics, snakemake.input.comparisons)
    verdicts = read_table(snakemake.input.verdicts, NOTE_VERDICTS)
    write_table(scores_table(metrics, comparisons, verdicts), snakemake.output[0], snakemake.params.data)
