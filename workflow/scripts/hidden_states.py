from pathlib import Path

from _job import job, job_devices
from repbench.io.storage import write_parquet
from repbench.io.timelines import Timelines
from repbench.model.checkpoint import load_checkpoint
from repbench.model.extract import hidden_states

with job(snakemake), job_devices(snakemake) as devices:
    model, timelines = load_checkpoint(Path(snakemake.input.checkpoint)), Timelines.open([snakemake.input.timelines])
    states = hidden_states(model, timelines, devices[0], snakemake.params.pooling)
    write_parquet(states, snakemake.output[0], "hidden", snakemake.params.data)
