from pathlib import Path

from repbench.job import job
from repbench.model.checkpoint import save_checkpoint
from repbench.model.device import choose_device
from repbench.model.pretrain import pretrain
from repbench.model.settings import Training
from repbench.storage import read_json, write_json
from repbench.timelines import Timelines

with job(snakemake):
    params, output, seed = snakemake.params, snakemake.output, int(snakemake.wildcards.seed)
    rate = params.rate or read_json(snakemake.input.search, "search")["learning_rate"]
    timelines, training = Timelines.open(snakemake.input.timelines), Training.from_plain(params.training)
    trained = pretrain(timelines, training, rate, seed, choose_device(snakemake.threads))
    save_checkpoint(trained.model, Path(output.checkpoint), params.data)
    trained.write_curve(output.curve, params.data)
    summary = {"arm": snakemake.wildcards.arm, "seed": seed, **trained.summary}
    write_json(summary, output.summary, "training", params.data)
