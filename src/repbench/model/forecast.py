"""The forecast objective: at the end of each timestamp, predict what each code will show next.

A sequence is scored on a sample of codes, so its cost does not grow with the vocabulary.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from repbench.io.timelines import END, PAD, Layout, Timeline
from repbench.model.batching import Batch
from repbench.model.encoders import INIT_STD
from repbench.model.measurements import Array, Grid, opens_timestamp, read_measurements
from repbench.model.objectives import NextToken, Objective
from repbench.training.device import to_device

HORIZON_MINUTES = 24 * 60
# For each code, within the horizon. The last is a yes or a no, and the others are numbers.
TARGETS = ("next", "lowest", "highest", "mean", "log_count", "measured")
VALUE_WEIGHT = 3
# A sequence is scored on at most this many of its own codes, and of the whole vocabulary's.
OWN_CODES, OTHER_CODES = 128, 32


class Targets(NamedTuple):
    """A batch's targets. Each admission in it has a block of them, for its own timestamps and codes."""

    rows: Tensor  # The backbone's row at the end of each timestamp.
    codes: Tensor
    shapes: list[tuple[int, int]]  # Each block's numbers of timestamps and codes.
    values: Tensor  # A row for each timestamp and code of each block, and a column for each target. NaN is none.


class Forecast(Objective):
    """Squared error on the scores to come, and cross-entropy on whether each code is measured."""

    terms: tuple[str, ...] = ("forecast_value", "forecast_measured")

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.layout = layout
        self.head = nn.Embedding(layout.code_count, len(TARGETS) * hidden_size)
        self.bias = nn.Embedding(layout.code_count, len(TARGETS))
        nn.init.normal_(self.head.weight, std=INIT_STD)
        nn.init.zeros_(self.bias.weight)

    def prepare(self, batch: Batch, rests: Sequence[Timeline]) -> Targets:
        places, codes, values, start = [], [], [], 0
        for sequence, rest in zip(batch.sequences, rests, strict=True):
            for first, part, following in _admissions(sequence, rest):
                ends, chosen, block = forecast_targets(part, following, self.layout)
                places.append(start + first + ends)
                codes.append(chosen)
                values.append(block.reshape(-1, len(TARGETS)))
            start += sequence.length
        shapes = [(len(ends), len(chosen)) for ends, chosen in zip(places, codes, strict=True)]
        rows, *others = (
            to_device(torch.from_numpy(np.concatenate(parts)), batch.tokens.device) for parts in (places, codes, values)
        )
        return Targets(rows if batch.rows is None else batch.rows[rows], others[0], shapes, others[1])

    def forward(self, model: Any, hidden: Tensor, batch: Batch) -> Tensor:
        rows, codes, shapes, values = batch.prepared
        heights, widths = map(list, zip(*shapes, strict=True))
        blocks = zip(
            hidden.index_select(0, rows).split(heights),
            self.head(codes).unflatten(1, (len(TARGETS), -1)).split(widths),
            self.bias(codes).split(widths),
            strict=True,
        )
        predicted = (
            torch.cat(
                [torch.addmm(bias.flatten(), states, head.flatten(0, 1).T).flatten() for states, head, bias in blocks]
            )
            .view_as(values)
            .float()
        )
        errors = (predicted[:, :-1] - values[:, :-1]).nan_to_num()
        measured = binary_cross_entropy_with_logits(
            predicted[:, -1], values[:, -1].nan_to_num(), weight=~values[:, -1].isnan(), reduction="sum"
        )
        return torch.stack([VALUE_WEIGHT * errors.square().sum(), measured])

    def target_counts(self, model: Any, batch: Batch) -> Tensor:
        counts = (~batch.prepared.values.isnan()).sum(dim=0)
        return torch.stack([counts[:-1].sum(), counts[-1]])


class NextTokenAndForecast(Forecast):
    terms = (*NextToken.terms, *Forecast.terms)

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.next_token = NextToken(layout, hidden_size)

    def forward(self, model: Any, hidden: Tensor, batch: Batch) -> Tensor:
        return torch.cat([self.next_token(model, hidden, batch), super().forward(model, hidden, batch)])

    def target_counts(self, model: Any, batch: Batch) -> Tensor:
        return torch.cat([self.next_token.target_counts(model, batch), super().target_counts(model, batch)])


def _admissions(sequence: Timeline, rest: Timeline) -> Iterator[tuple[int, Timeline, Timeline]]:
    """Each admission's first place in the sequence, its part of it, and what follows. A packed sequence has several."""
    edges = [0, *(np.flatnonzero(sequence.tokens[:-1] == END) + 1).tolist(), sequence.length]
    for start, end in pairwise(edges):
        start += int(np.count_nonzero(sequence.tokens[start:end] == PAD))
        yield start, sequence.part(start, end), rest if end == sequence.length else rest.part(0, 0)


def forecast_targets(part: Timeline, rest: Timeline, layout: Layout) -> tuple[Array, Array, Array]:
    """The last place of each of the part's timestamps, the sampled codes, and the targets by timestamp and code."""
    record_end = 0  # The last timestamp before the discharge.
    if part.length:
        minutes = np.concatenate([part.minutes, rest.minutes])
        record_end = minutes[np.searchsorted(minutes, minutes[-1]) - 1]
        # One token past the horizon shows that the part's last timestamp is complete.
        rest = rest.part(0, int(np.searchsorted(rest.minutes, part.minutes[-1] + HORIZON_MINUTES, side="right")) + 1)
    whole = Timeline.join([part, rest])
    measured = read_measurements(whole, layout)
    grid = Grid.from_measurements(whole.minutes, measured, _sampled_codes(measured.codes, layout.code_count))
    # Nothing follows the discharge, so its timestamp has no forecast.
    ends = np.flatnonzero(opens_timestamp(whole.minutes))[1:] - 1
    ends = ends[ends < part.length]
    starts = np.arange(len(ends)) + 1
    stops = np.searchsorted(grid.minutes, grid.minutes[: len(ends)] + HORIZON_MINUTES, side="right")

    def within_horizon(cells: Array) -> Array:
        sums = cells.cumsum(axis=0)
        return sums[stops - 1] - sums[starts - 1]

    minus_lowest, highest, scores = grid.extremes_and_midrange()
    has_score = ~np.isnan(scores)
    rows = np.where(has_score, np.arange(len(scores))[:, None], len(scores) - 1)
    following = np.minimum.accumulate(rows[::-1])[::-1][starts]
    counts, scored = within_horizon(grid.counts()), within_horizon(has_score)
    extremes = _range_max(np.stack([minus_lowest, highest], axis=-1), starts, stops)
    # How much is measured would tell when the stay ends, so that is asked only while the record covers the horizon.
    is_covered = grid.minutes[: len(ends), None] + HORIZON_MINUTES <= record_end
    targets = {
        "next": np.where(scored, np.take_along_axis(scores, following, axis=0), np.nan),
        "lowest": -extremes[..., 0],
        "highest": extremes[..., 1],
        "mean": within_horizon(np.where(has_score, scores, 0)) / np.where(scored, scored, np.nan),
        "log_count": np.log(np.where(is_covered & (counts > 0), counts, np.nan)),
        "measured": np.where(is_covered, counts > 0, np.nan),
    }
    return ends, grid.codes, np.stack([targets[name] for name in TARGETS], axis=-1, dtype=np.float32)


def _sampled_codes(measured: Array, code_count: int) -> Array:
    """The data seeds the draw, so that it depends on no batch, rank or resumption."""
    rng, own = np.random.default_rng(zlib.crc32(measured.tobytes())), np.unique(measured)
    others = rng.choice(code_count, min(code_count, OTHER_CODES), replace=False, shuffle=False)
    return np.union1d(rng.permutation(own)[:OWN_CODES], others)


def expected_targets(own_codes: Array, code_count: int) -> Array:
    """How many outputs a timestamp has, on average, in sequences with this many codes."""
    own = np.minimum(own_codes, OWN_CODES)
    return len(TARGETS) * (own + min(code_count, OTHER_CODES) * (1 - own / code_count))


def _range_max(table: Array, starts: Array, stops: Array) -> Array:
    """The maximum of each range of rows, or NaN. A range is covered by two whose length is a power of two."""
    found = np.full((len(starts), *table.shape[1:]), np.nan, np.float32)
    lengths, width = stops - starts, 1
    while width <= lengths.max(initial=0):
        chosen = np.flatnonzero((width <= lengths) & (lengths < 2 * width))
        found[chosen] = np.fmax(table[starts[chosen]], table[stops[chosen] - width])
        table, width = np.fmax(table[:-width], table[width:]), 2 * width
    return found
