"""Small models of events and their trainings. This needs only what `model/` needs."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from repbench.config.components import ENCODERS
from repbench.io.timelines import END, START, Layout, Timeline, Timelines
from repbench.model.batching import Batch
from repbench.model.network import initial_model
from repbench.model.pretrain import Pretraining
from repbench.model.settings import Architecture, Training
from repbench.training.trainer import Trainer

CPU, NAN = torch.device("cpu"), math.nan
BINNED, NUMERIC = Layout(20, first_value_token=5, value_tokens=4), Layout(20, first_value_token=5, value_tokens=1)
# Fifteen codes of one token each, and three codes with four fused bins each.
SCORED, FUSED = Layout(20, 5, 0, fused_bins=()), Layout(20, 5, 0, fused_bins=(4, 4, 4))
ARCHITECTURE = Architecture(16, 32, layers=1, heads=2, head_size=8, context=128)
PACKED = Training(ARCHITECTURE, "packed", "adamw", per_batch=4, accumulation=2, weight_decay=0)
WINDOWED = Training(ARCHITECTURE, "windowed", "muon", per_batch=1, accumulation=2, weight_decay=0.01)


class Trained(NamedTuple):
    model: Any
    summary: dict
    curve: list


def result_of(task):
    return Trained(task.model, task.evaluate(), task.curve)


def pretrain(timelines, training, rate, seed, device):
    task = Pretraining(timelines, training, rate, seed, device)
    Trainer(task).train()
    return result_of(task)


def weights(trained):
    return torch.cat([parameter.detach().flatten() for parameter in trained.model.parameters()])


def first_admissions(data, count):
    """The timelines of each shard's first few admissions, in unfused deciles."""
    tokenizer = data.fit()
    return Timelines([table.slice(0, count) for table, _ in data.tokenized(tokenizer)], tokenizer.vocabulary.layout)


def layout_for(encoder):
    layouts = {"bins": BINNED, "z_scores": NUMERIC}
    return FUSED if encoder == "piecewise" else layouts.get(ENCODERS[encoder].reads, SCORED)


def small_model(layout=BINNED, **changes):
    model = initial_model(Architecture(24, 32, layers=2, heads=2, head_size=8, context=64, **changes), layout, seed=0)
    # At their initial size, attention weights are too flat to show a wrong position.
    for parameter in model.parameters():
        if parameter.ndim == 2:
            torch.nn.init.normal_(parameter, std=0.3)
    return model


def timeline(minutes, seed=0, tokens=None):
    rng = np.random.default_rng(seed)
    tokens = rng.integers(1, 20, len(minutes)) if tokens is None else tokens
    return Timeline(np.int32(tokens), np.float32(rng.random(len(minutes))), np.int32(minutes))


def scored_timeline(seed):
    """A stay of 42 tokens of `SCORED`, with tied times, gaps of over a day, and events without a value."""
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(39) < 0.2, NAN, rng.normal(size=39))
    minutes = np.cumsum(rng.choice([0, 0, 0, 1, 240, 720, 1440, 2000], 40))
    return Timeline(
        np.int32([START, *rng.integers(5, 10, 39), 19, END]),
        np.float32([NAN, *values, NAN, NAN]),
        np.int32([0, *minutes, minutes[-1]]),
    )


def batch_of(*sequences, minutes=None):
    """From pairs of tokens and values. Positions are the minutes, if those are given."""
    timelines = [Timeline(np.int32(t), np.float32(v), np.int32(minutes or [0] * len(t))) for t, v in sequences]
    return Batch.from_sequences(timelines, "rope" if minutes else "order", CPU)


WINDOWS = [timeline([0, 0, 0, 1, 1, 90, 90, 91, 1439], 1), timeline([7], 2), timeline([5000, 5000, 5001, 200_000], 3)]


def relative_error(found, expected):
    found, expected = (torch.as_tensor(each).detach().cpu().double() for each in (found, expected))
    return ((found - expected).norm() / expected.norm()).nan_to_num(np.inf).item()
