"""Read a job's training from the object that its script is given."""

from typing import Any

from repbench.io.timelines import Timelines
from repbench.model.sizing import sized
from repbench.model.training_job import TrainingJob


def training_job(snakemake: Any, rate: float, seed: int) -> TrainingJob:
    params = snakemake.params
    return TrainingJob(
        timelines=list(map(str, snakemake.input.timelines)),
        training=sized(params.training, Timelines.open(snakemake.input.timelines[:1]).layout),
        rate=rate,
        seed=seed,
        code=params.code,
        data_name=params.data,
        resume_folder=params.resume,
        save_every_minutes=snakemake.config["save_every_minutes"],
        log=str(snakemake.log[0]),
    )
