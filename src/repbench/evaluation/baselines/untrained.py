"""The reference arm at its initial weights, which shows how much of a score is owed to pretraining."""

from typing import Any

import pyarrow as pa
import torch

from repbench.io.timelines import Timelines
from repbench.model.extract import hidden_states
from repbench.model.network import initial_model
from repbench.model.settings import Architecture
from repbench.model.sizing import with_matched_width


def untrained_states(
    timelines: Timelines, model: dict[str, Any], seed: int, pooling: str, device: torch.device
) -> pa.Table:
    """Each sample's hidden state. `model` holds the settings of the reference arm's model."""
    architecture = Architecture(**with_matched_width(model, timelines.layout)["architecture"])
    untrained = initial_model(architecture, timelines.layout, seed, model.get("code_vectors"))
    return hidden_states(untrained, timelines, device, pooling)
