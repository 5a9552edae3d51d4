from pathlib import Path

from repbench.job import job
from repbench.model.checkpoint import load_checkpoint
from repbench.model.device import devices_of
from repbench.model.extract import hidden_at_cut
from repbench.storage import write_parquet
from repbench.timelines import Timelines

with job(snakemake), devices_of(snakemake) as devices:
    model, timelines = load_checkpoint(Path(snakemake.input.checkpoint)), Timelines.open(snakemake.input.timelines)
    states = hidden_at_cut(model, timelines, devices[0], snakemake.params.pooling)
    write_parquet(states, snakemake.output[0], "hidden", snakemake.params.data)
