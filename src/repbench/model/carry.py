"""Carry what is known of each code forward, so that every timestamp's input holds the patient's present state."""

import numpy as np
import torch
from torch import Tensor, nn

from repbench.io.timelines import Layout
from repbench.model.batching import Batch
from repbench.model.encoders import INIT_STD
from repbench.model.measurements import Array, Grid, read_measurements
from repbench.training.device import to_device

FEATURES = {"last": ("seen", "age", "last"), "summary": ("seen", "age", "last", "count", "lowest", "highest", "mean")}
AGE_UNIT_MINUTES = 60
LOG_SCALE = 0.5


class Carry(nn.Module):
    """A linear map of each code's features so far. A sequence touches only the weights of the codes that it has."""

    def __init__(self, layout: Layout, hidden_size: int, kind: str) -> None:
        super().__init__()
        self.layout, self.features = layout, FEATURES[kind]
        self.table = nn.Embedding(layout.code_count, len(self.features) * hidden_size)
        nn.init.normal_(self.table.weight, std=INIT_STD)

    def forward(self, batch: Batch) -> Tensor:
        """A row for each timestamp of the batch."""
        device, grids = batch.tokens.device, []
        for sequence in batch.sequences:
            measured = read_measurements(sequence, self.layout)
            grids.append(Grid.from_measurements(sequence.minutes, measured, np.unique(measured.codes)))
        codes = to_device(torch.from_numpy(np.concatenate([grid.codes for grid in grids])), device)
        weights = self.table(codes).unflatten(1, (len(self.features), -1)).split([len(grid.codes) for grid in grids])
        features = (to_device(torch.from_numpy(carried(grid, self.features)), device) for grid in grids)
        return torch.cat([rows.flatten(1) @ each.flatten(0, 1) for rows, each in zip(features, weights, strict=True)])


def carried(grid: Grid, names: tuple[str, ...]) -> Array:
    """These features of each code at each timestamp, from that one and the earlier ones. 0 where there is none."""
    counts, highest, minus_lowest = grid.counts(), grid.highest(), grid.highest(-1)
    # A timestamp's values have no order, so several of one code count as their midrange.
    scores = (highest - minus_lowest) / 2
    has_score, is_seen = ~np.isnan(scores), counts.cumsum(axis=0) > 0
    features = {
        "seen": lambda: is_seen,
        "age": lambda: (
            LOG_SCALE
            * is_seen
            * np.log1p((grid.minutes[:, None] - grid.minutes[_latest(counts > 0)]) / AGE_UNIT_MINUTES)
        ),
        "last": lambda: np.take_along_axis(scores, _latest(has_score), axis=0),
        "count": lambda: LOG_SCALE * np.log1p(counts.cumsum(axis=0)),
        "lowest": lambda: -np.fmax.accumulate(minus_lowest),
        "highest": lambda: np.fmax.accumulate(highest),
        "mean": lambda: np.nancumsum(scores, axis=0) / has_score.cumsum(axis=0).clip(min=1),
    }
    stacked = np.stack([features[name]() for name in names], axis=-1, dtype=np.float32)
    stacked[np.isnan(stacked)] = 0
    return stacked


def _latest(is_chosen: Array) -> Array:
    """For each cell, the latest chosen row of its column, up to its own. 0 if there is none."""
    return np.maximum.accumulate(is_chosen * np.arange(len(is_chosen))[:, None])
