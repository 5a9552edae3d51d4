"""Read a training of a model of notes from the object that a job's script is given."""

from typing import Any

from repbench.notes.training_job import NotesJob


def notes_job(snakemake: Any, seed: int) -> NotesJob:
    inputs, params = snakemake.input, snakemake.params
    return NotesJob(
        task=str(inputs.task),
        tokens=str(inputs.tokens),
        start=str(inputs.start) if inputs.start else None,
        training=params.training,
        seed=seed,
        code=params.training_code,
        data_name=params.data,
        resume_folder=f"{params.resume}/seed-{seed}",
        save_every_minutes=snakemake.config["save_every_minutes"],
    )
