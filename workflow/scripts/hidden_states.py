from pathlib import Path

from repbench.job import job
from repbench.model.checkpoint import load_checkpoint
from repbench.model.device import choose_device
from repbench.model.extract import hidden_at_cut
from repbench.storage import write_parquet
from repbench.timelines import Timelines

with job(snakemake):
    model, timelines = load_checkpoint(Path(snakemake.input.checkpoint)), Timelines.open(snakemake.input.timelines)
    hidden = hidden_at_cut(model, timelines, choose_device(snakemake.threads))
    write_parquet(hidden, snakemake.output[0], "hidden", snakemake.params.data)
