"""The rules notes_trial, notes_search and notes_train."""

from dataclasses import replace
from pathlib import Path

from _job import job, job_devices, training_job
from repbench.io.frames import write_table
from repbench.io.storage import read_json, write_json
from repbench.notes.predictions import write_results
from repbench.notes.search import chosen_value, finish_search, read_trials
from repbench.notes.training import NotesSpec, train_and_predict, trial_loss
from repbench.training.job import TrainingJob

inputs, output, params, wildcards = snakemake.input, snakemake.output, snakemake.params, snakemake.wildcards
schedule = dict(params.training["schedule"])
default_rate = float(schedule.pop("rate"))
start = str(inputs.start) if inputs.start else None
spec = NotesSpec(str(inputs.task), str(inputs.tokens), start, **{**params.training, "schedule": schedule})


def job_at(rate: float, seed: int) -> TrainingJob:
    # Trials and trainings name their saves alike, so the search's seed finds the winning trial already trained.
    return training_job(snakemake, spec, rate, seed, f"{params.resume}/seed-{seed}/rate-{rate}")


def run_trial(rate: float) -> float | None:
    return trial_loss(job_at(rate, params.seed), devices)


def notes_trial() -> None:
    rate = float(wildcards.rate)
    write_json({"learning_rate": rate, "tuning_loss": run_trial(rate)}, output[0], "search", params.data)


def notes_search() -> None:
    grid = [read_json(path, "search") for path in inputs.trials]
    losses = {trial["learning_rate"]: trial["tuning_loss"] for trial in grid}
    trials = finish_search(spec.examples, losses, default_rate, params.extensions, run_trial)
    write_table(trials, output[0], params.data)


def notes_train() -> None:
    trials, seed = read_trials(inputs.search) if inputs.search else None, int(wildcards.seed)
    rate = default_rate if trials is None else chosen_value(trials)
    result = train_and_predict(job_at(rate, seed), devices, Path(output.checkpoint))
    if trials is not None:
        result = replace(result, trials=trials)
    key = {"task": wildcards.task, "arm": wildcards.notes_arm, "seed": seed}
    write_results(spec.examples, result, dict(output.items()), key, params.data)


with job(snakemake), job_devices(snakemake) as devices:
    {"notes_trial": notes_trial, "notes_search": notes_search, "notes_train": notes_train}[snakemake.rule]()
