import polars as pl

from repbench.job import job
from repbench.frames import write_table
from repbench.notes.thresholds import read_thresholds

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    thresholds = pl.concat(
        pl.DataFrame(run).join(read_thresholds(path, params.tuned), how="cross", maintain_order="right")
        for run, path in zip(params.runs, inputs.thresholds, strict=True)
    )
    write_table(thresholds, snakemake.output.thresholds, params.data)
