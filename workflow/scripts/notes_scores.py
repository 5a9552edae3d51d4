from repbench.job import job
from repbench.analysis.note_tables import gathered, scores_table
from repbench.frames import write_table

with job(snakemake):
    metrics, comparisons = gathered(snakemake.input.metrics, snakemake.input.comparisons)
    write_table(scores_table(metrics, comparisons), snakemake.output[0], snakemake.params.data)
