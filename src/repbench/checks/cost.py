"""What an arm will cost, worked out without training it."""

from collections.abc import Sequence
from typing import Any

from repbench.model.network import parameters_of
from repbench.model.schedule import forward_flops, schedule_of
from repbench.model.settings import Training
from repbench.timelines import Timelines


def arm_cost(
    timelines: Timelines, training: Training, seeds: Sequence[int], trials: int, gpu_tflops: float
) -> dict[str, Any]:
    schedule, trainings = schedule_of(timelines, training, seeds[0]), len(seeds) + trials
    extraction = float(forward_flops(training.architecture, 0, timelines.early_lengths).sum())
    return {
        "vocab_size": timelines.layout.vocab_size,
        "parameters": parameters_of(training.architecture, timelines.layout),
        "train_tokens": schedule.tokens,
        "trainings": trainings,
        "all_tokens": schedule.tokens * trainings,
        "gpu_hours": (schedule.flops * trainings + extraction * len(seeds)) / (gpu_tflops * 1e12 * 3600),
    }
