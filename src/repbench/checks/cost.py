"""What an arm will cost, worked out without training it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from repbench.io.timelines import Timelines
from repbench.model.network import count_parameters
from repbench.model.schedule import build_schedule, extraction_flops, muon_flops
from repbench.model.settings import Architecture, Training

ASSUMED_TFLOPS = 100.0
# One core prepares a forecast's targets and the carried values, and a fast GPU waits for it. From the MIMIC-IV demo.
FORECAST_SECONDS_PER_TOKEN, CARRY_SECONDS_PER_TOKEN = 1e-6, 3e-6


@dataclass(frozen=True)
class Speed:
    """A GPU's TFLOP/s in the model and in Muon, and its name if they were measured."""

    tflops: float
    muon_tflops: float
    measured_on: str | None = None


def choose_speed(recipe: str, gpu_tflops: float | None, gpu_check: Mapping[str, Any] | None) -> Speed:
    """The speed that the config gives, or else the one that the GPU check measured, or else an assumed one."""
    if gpu_tflops or not gpu_check:
        return Speed(gpu_tflops or ASSUMED_TFLOPS, gpu_tflops or ASSUMED_TFLOPS)
    measured = gpu_check["recipes"][recipe]
    return Speed(measured["tflops"], measured["muon_tflops"] or measured["tflops"], gpu_check["card"])


def arm_cost(
    timelines: Timelines, early: Timelines, training: Training, seeds: Sequence[int], trials: int, speed: Speed
) -> dict[str, Any]:
    """A row of the cost table: the arm's size, and the GPU hours of all its seeds and search trials."""
    schedule, trainings = build_schedule(timelines, training, seeds[0]), len(seeds) + trials
    flops = schedule.flops * trainings + extraction_flops(training.architecture, early) * len(seeds)
    in_muon = muon_flops(training) * len(schedule.steps) * trainings
    muon_hours = _hours(in_muon, speed.muon_tflops)
    preparing_hours = _seconds_to_prepare_a_token(training.architecture) * schedule.tokens * trainings / 3600
    hours = max(_hours(flops, speed.tflops) + muon_hours, preparing_hours)
    return {
        "vocab_size": timelines.layout.vocab_size,
        "parameters": count_parameters(training.architecture, timelines.layout),
        "train_tokens": schedule.tokens,
        "trainings": trainings,
        "all_tokens": schedule.tokens * trainings,
        "gpu_hours": hours,
        "muon_share": muon_hours / hours,
        "tflops": speed.tflops,
        "measured_on": speed.measured_on,
        "flops": flops + in_muon,
    }


def _seconds_to_prepare_a_token(architecture: Architecture) -> float:
    for_targets = FORECAST_SECONDS_PER_TOKEN if architecture.forecasts else 0
    return for_targets + (CARRY_SECONDS_PER_TOKEN if architecture.carry != "nothing" else 0)


def _hours(flops: float, tflops: float) -> float:
    return flops / (tflops * 1e12 * 3600)
