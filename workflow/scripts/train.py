from pathlib import Path

from _job import job
from repbench.io.storage import read_json, write_json
from repbench.model.checkpoint import save_checkpoint
from repbench.model.job_setup import training_job
from repbench.training.device import devices_of

with job(snakemake), devices_of(snakemake) as devices:
    params, output, seed = snakemake.params, snakemake.output, int(snakemake.wildcards.seed)
    rate = params.rate or read_json(snakemake.input.search, "search")["learning_rate"]
    trained = training_job(snakemake, rate, seed).run(devices)
    save_checkpoint(trained.model, Path(output.checkpoint), params.data)
    trained.write_curve(output.curve, params.data)
    summary = {"arm": snakemake.wildcards.arm, "seed": seed, **trained.summary}
    write_json(summary, output.summary, "training", params.data)
