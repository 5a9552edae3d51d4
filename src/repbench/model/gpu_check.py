"""A few real training steps on random timelines, to find that a device works and how fast it is."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from repbench.errors import DivergedError, RepbenchError
from repbench.io.timelines import Layout
from repbench.model.pretrain import Pretraining
from repbench.model.random_timelines import random_timelines
from repbench.model.schedule import muon_flops
from repbench.model.settings import Architecture, Training
from repbench.training.optimizers import Muon
from repbench.training.trainer import Trainer

log = logging.getLogger(__name__)

# The real vocabulary is not known yet. This is that of deciles_unfused in the paper's Table 6.
LAYOUT = Layout(19_363, 18, 10)
RATE, ADMISSIONS, FULL_STEPS = 1e-4, 200, 8
# The steps are compiled if a training of this many tokens would be.
LONG_TRAINING_TOKENS = 1e8
SMALL = Training(Architecture(64, 128, 1, 2, 32, context=64), "windowed", "adamw", 2, 1, weight_decay=0)


def check_device(trainings: Mapping[str, Training], device: torch.device) -> dict[str, Any]:
    """The card, and its speed for each recipe. With no recipe, as for notes, a small model takes the steps."""
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    speeds = {}
    for recipe, training in (trainings or {"small": SMALL}).items():
        try:
            speeds[recipe] = speed = measure_speed(training, device)
        except torch.OutOfMemoryError:
            raise RepbenchError(
                f"The {card} has too little free memory for a step of the recipe {recipe}. Use a larger card, lower "
                f"recipes.{recipe}.per_batch and raise its accumulation to match, or choose a smaller size."
            ) from None
        except DivergedError:
            raise RepbenchError(
                f"The loss turned NaN on the {card} within a few steps of the recipe {recipe}, on random timelines. "
                "Try another node, or install the lock file's torch without flash-attn."
            ) from None
        remark = f", with {speed['muon_share']:.0%} of the time in Muon" if speed["muon_share"] else ""
        log.info("The %s trains %s at %s tokens a second%s", card, recipe, f"{speed['tokens_per_second']:,}", remark)
    return {"card": card, "torch": torch.__version__, "recipes": speeds}


def measure_speed(training: Training, device: torch.device) -> dict[str, Any]:
    """Time a few steps. Muon is timed apart, since its work grows with the steps and not with the tokens."""
    tokens = FULL_STEPS * training.per_batch * training.accumulation * training.architecture.context
    training, timelines = replace(training, tokens=tokens), random_timelines(ADMISSIONS, LAYOUT)
    # As in a job of its own, which has compiled for no other shapes.
    torch.compiler.reset()
    # The first time through compiles and warms up.
    _timed_steps(Pretraining(timelines, training, RATE, 0, device))
    task = Pretraining(timelines, training, RATE, 0, device)
    seconds, in_muon = _timed_steps(task)
    schedule = task.schedule
    return {
        "steps": len(schedule.steps),
        "tokens_per_second": round(schedule.tokens / seconds),
        "tflops": schedule.flops / (seconds - in_muon) / 1e12,
        "muon_tflops": len(schedule.steps) * muon_flops(training) / in_muon / 1e12 if in_muon else None,
        "muon_share": in_muon / seconds,
    }


def _timed_steps(task: Pretraining) -> tuple[float, float]:
    """The seconds of all its steps, and Muon's part of them."""
    starts: list[float] = []
    ends: list[float] = []
    for optimizer in task.optimizers:
        if isinstance(optimizer, Muon):
            optimizer.register_step_pre_hook(lambda *_: starts.append(_now(task.device)))
            optimizer.register_step_post_hook(lambda *_: ends.append(_now(task.device)))
    task.flops *= LONG_TRAINING_TOKENS / task.schedule.tokens
    started = _now(task.device)
    Trainer(task).train()
    return _now(task.device) - started, sum(ends) - sum(starts)


def _now(device: torch.device) -> float:
    """The time at which the device has done all that it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
