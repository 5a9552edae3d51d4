"""The rules search_trial, choose_rate and train. Imports wait, since choosing a rate often needs no torch."""

from pathlib import Path
from typing import Any

from _job import job, job_devices, training_job
from repbench.io.storage import read_json, write_csv, write_json
from repbench.training.search import best_rate, extend_search

inputs, output, params, wildcards = snakemake.input, snakemake.output, snakemake.params, snakemake.wildcards


def pretraining_spec() -> Any:
    from repbench.io.timelines import Timelines
    from repbench.model.pretrain import PretrainingSpec
    from repbench.model.sizing import with_matched_width

    paths = list(map(str, inputs.timelines))
    return PretrainingSpec(paths, with_matched_width(params.training, Timelines.open(paths[:1]).layout))


def run_trial(rate: float) -> dict[str, Any]:
    spec = pretraining_spec()
    spec.require_tuning_split()
    with job_devices(snakemake) as devices:
        return training_job(snakemake, spec, rate, params.seed, f"{params.resume}/rate-{rate}").run_trial(devices)


def search_trial() -> None:
    write_json(run_trial(float(wildcards.rate)), output[0], "search", params.data)


def choose_rate() -> None:
    grid = [read_json(path, "search") for path in inputs.trials]
    losses = {trial["learning_rate"]: trial["tuning_loss"] for trial in grid}
    losses = extend_search(losses, params.extensions["max"], lambda rate: run_trial(rate)["tuning_loss"])
    trials = [{"learning_rate": rate, "tuning_loss": losses[rate]} for rate in sorted(losses)]
    write_json({"learning_rate": best_rate(losses), "trials": trials}, output[0], "search", params.data)


def train() -> None:
    from repbench.model.checkpoint import save_checkpoint

    rate, seed = params.rate or read_json(inputs.search, "search")["learning_rate"], int(wildcards.seed)
    with job_devices(snakemake) as devices:
        trained = training_job(snakemake, pretraining_spec(), rate, seed, params.resume).run(devices)
        summary = {"arm": wildcards.arm, "seed": seed, **trained.evaluate()}
        save_checkpoint(trained.model, Path(output.checkpoint), params.data)
    write_csv(trained.curve, list(trained.curve[0]), output.curve, params.data)
    write_json(summary, output.summary, "training", params.data)


with job(snakemake):
    {"search_trial": search_trial, "choose_rate": choose_rate, "train": train}[snakemake.rule]()
