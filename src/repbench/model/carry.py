"""Carry what is known of each code forward, so that every timestamp's input holds the patient's present state."""

import numpy as np
import torch
from torch import Tensor, nn

from repbench.io.timelines import Layout
from repbench.model.batching import Batch
from repbench.model.encoders import INIT_STD
from repbench.model.measurements import Array, Grid, read_measurements
from repbench.training.device import to_device

FEATURES = {"last": ("seen", "age", "last"), "summary": ("seen", "age", "last", "recent", "count", "lowest", "highest")}
AGE_UNIT_MINUTES = 60
HALF_LIFE_MINUTES = 4 * 60
# Brings the logarithms to about the size of the scores.
LOG_SCALE = 0.5
# Below any score.
FLOOR = -6.0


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
    counts, (minus_lowest, highest, scores) = grid.counts(), grid.extremes_and_midrange()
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
        "recent": lambda: _recent_mean(scores, grid.minutes),
    }
    stacked = np.stack([features[name]() for name in names], axis=-1, dtype=np.float32)
    stacked[np.isnan(stacked)] = 0
    return stacked


@np.errstate(invalid="ignore")
def _recent_mean(scores: Array, minutes: Array) -> Array:
    """The mean of each column so far, with weights that halve with age. In logarithms, which no long stay overflows."""
    weights = np.where(np.isnan(scores), -np.inf, minutes[:, None] * np.log(2) / HALF_LIFE_MINUTES)
    sums = np.logaddexp.accumulate(weights + np.log(np.nan_to_num(scores) - FLOOR))
    return np.exp(sums - np.logaddexp.accumulate(weights)) + FLOOR


def _latest(is_chosen: Array) -> Array:
    """For each cell, the latest chosen row of its column, up to its own. 0 if there is none."""
    return np.maximum.accumulate(is_chosen * np.arange(len(is_chosen))[:, None])
