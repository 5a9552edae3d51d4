import polars as pl

from _job import job
from repbench.io.frames import write_table
from repbench.notes.predictions import read_thresholds
from repbench.notes.search import read_trials

with job(snakemake):
    inputs, params, thresholds, searches = snakemake.input, snakemake.params, [], []
    for run, thresholds_path, trials_path in zip(params.runs, inputs.thresholds, inputs.trials, strict=True):
        key = pl.DataFrame(run)
        thresholds.append(key.join(read_thresholds(thresholds_path, params.tuned), how="cross", maintain_order="right"))
        # The seeds share one search.
        if run["seed"] == params.runs[0]["seed"]:
            searches.append(key.drop("seed").join(read_trials(trials_path), how="cross", maintain_order="right"))
    write_table(pl.concat(thresholds), snakemake.output.thresholds, params.data)
    write_table(pl.concat(searches), snakemake.output.search, params.data)
