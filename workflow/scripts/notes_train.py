from pathlib import Path

from repbench.job import job
from repbench.model.device import devices_of
from repbench.notes.predictions import write_results
from repbench.notes.training_job import NotesJob

with job(snakemake), devices_of(snakemake) as devices:
    inputs, params, wildcards = snakemake.input, snakemake.params, snakemake.wildcards
    training = NotesJob(
        task=str(inputs.task),
        tokens=str(inputs.tokens),
        start=str(inputs.start) if inputs.start else None,
        training=params.training,
        seed=int(wildcards.seed),
        code=params.code,
        data_name=params.data,
        resume_folder=params.resume,
        save_every_minutes=snakemake.config["save_every_minutes"],
    )
    fitted = training.run(devices, Path(snakemake.output.checkpoint), str(snakemake.log[0]))
    key = {"task": wildcards.task, "arm": wildcards.notes_arm, "seed": training.seed}
    write_results(training.examples, fitted, snakemake.output, key, params.data)
