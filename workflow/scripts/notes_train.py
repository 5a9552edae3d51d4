from dataclasses import replace
from pathlib import Path

from _job import job
from repbench.notes.job_setup import notes_job
from repbench.notes.predictions import write_results
from repbench.notes.search import chosen_value, read_trials
from repbench.training.device import devices_of

with job(snakemake), devices_of(snakemake) as devices:
    search, wildcards = snakemake.input.search, snakemake.wildcards
    training = notes_job(snakemake, int(wildcards.seed))
    if search:
        trials = read_trials(search)
        training = training.at_rate(chosen_value(trials))
    fitted = training.run(devices, Path(snakemake.output.checkpoint), str(snakemake.log[0]))
    if search:
        fitted = replace(fitted, trials=trials)
    key = {"task": wildcards.task, "arm": wildcards.notes_arm, "seed": training.seed}
    write_results(training.examples, fitted, snakemake.output, key, snakemake.params.data)
