import polars as pl

from repbench.job import job
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.schemas import COMPARISONS, METRICS
from repbench.frames import read_table, write_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    write_table(pl.concat(read_table(path, METRICS) for path in inputs.metrics), snakemake.output.metrics, params.data)
    comparisons = pl.concat(read_table(path, COMPARISONS) for path in inputs.comparisons)
    separate = params.primary if params.adjust_within == "metric_and_outcome_group" else []
    write_table(with_adjusted_p(comparisons, separate), snakemake.output.comparisons, params.data)
