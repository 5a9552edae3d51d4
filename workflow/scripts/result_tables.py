import polars as pl

from _job import job
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.io.frames import read_table, write_table
from repbench.io.schemas import COMPARISONS, METRICS

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    write_table(pl.concat(read_table(path, METRICS) for path in inputs.metrics), snakemake.output.metrics, params.data)
    comparisons = pl.concat(read_table(path, COMPARISONS) for path in inputs.comparisons)
    write_table(with_adjusted_p(comparisons, params.adjusted_apart), snakemake.output.comparisons, params.data)
