"""Read a GPU job's devices and training from the object that its script is given."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch

from repbench.model.device import devices
from repbench.model.training_job import TrainingJob

GPU_CLAIMS = Path(".snakemake/repbench/gpus")


def devices_of(snakemake: Any) -> AbstractContextManager[list[torch.device]]:
    resources = snakemake.resources
    return devices(resources.gpu, bool(resources.gpu_required), snakemake.threads, GPU_CLAIMS)


def training_job(snakemake: Any, rate: float, seed: int) -> TrainingJob:
    params = snakemake.params
    return TrainingJob(
        timelines=list(map(str, snakemake.input.timelines)),
        training=params.training,
        rate=rate,
        seed=seed,
        code=params.code,
        data_name=params.data,
        resume_folder=params.resume,
        save_every_minutes=snakemake.config["save_every_minutes"],
        log=str(snakemake.log[0]),
    )
