"""What an arm will cost, worked out without training it."""

from typing import Any

import numpy as np
import torch

from repbench.model.network import EventModel
from repbench.model.sequences import Windowed
from repbench.model.settings import Training
from repbench.timelines import Timelines


def arm_cost(timelines: Timelines, training: Training, seeds: int, trials: int, gpu_tflops: float) -> dict[str, Any]:
    """A forward pass takes 2 operations per weight and token, plus causal attention. Training takes thrice that."""
    architecture, rows = training.architecture, timelines.rows_in("train")
    with torch.device("meta"):
        model = EventModel(architecture, timelines.layout)
    tokens, attended = int(timelines.lengths[rows].sum()), float(architecture.context)
    if training.sequences == "windowed":
        windows = Windowed(timelines, rows, architecture.context, np.random.default_rng(0))
        tokens += len(windows) - len(rows) - windows.tokens_left_out
        attended = _length_around_a_token(timelines.lengths[rows], architecture.context)
    layers = 2 * sum(parameter.numel() for parameter in model.llama.model.layers.parameters())
    per_attended = 2 * architecture.layers * architecture.heads * architecture.head_size
    forward = layers + 2 * model.llama.lm_head.weight.numel() + per_attended * attended
    early = timelines.early_lengths
    extraction = (layers + per_attended * _length_around_a_token(early, architecture.context)) * int(early.sum())
    tokens, trainings = tokens * training.epochs, seeds + trials
    return {
        "vocab_size": timelines.layout.vocab_size,
        "parameters": model.parameter_count(),
        "train_tokens": tokens,
        "trainings": trainings,
        "all_tokens": tokens * trainings,
        "gpu_hours": (3 * forward * tokens * trainings + extraction * seeds) / (gpu_tflops * 1e12 * 3600),
    }


def _length_around_a_token(lengths: Any, context: int) -> float:
    return float(np.average(np.minimum(lengths, context), weights=lengths))
