"""Read a timeline's tokens back as measurements, whatever its tokenization, and lay them out by timestamp and code."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from repbench.errors import RepbenchError
from repbench.io.timelines import END, Layout, Timeline, normal_quantiles

Array = NDArray[Any]
NO_CODE = -1


class Measurements(NamedTuple):
    """A timeline's events, without its discharge."""

    places: Array  # Of each one's code among the timeline's tokens.
    codes: Array  # Numbered from 0, without the tokens of fused bins.
    scores: Array  # What the tokens keep of the value, on the scale of a standard normal. NaN if nothing.


def read_measurements(timeline: Timeline, layout: Layout, within_bins: bool = False) -> Measurements:
    """A bin's score is that of its middle, or `within_bins`, that of the value's place in it."""
    code_of, bin_of, bin_count_of = _token_tables(layout, layout.fused_bins)
    tokens = timeline.tokens
    following = np.append(tokens[1:], tokens[:1] * 0)
    places = np.flatnonzero((code_of[tokens] != NO_CODE) & (following != END))
    holders = places
    if layout.value_tokens:
        has_value = bin_count_of[following[places]] > 0
        holders = places + has_value
    bins, bin_counts = bin_of[tokens[holders]], bin_count_of[tokens[holders]]
    scores = timeline.values[holders]
    if layout.value_tokens > 1 or layout.fused_bins:
        ranks = (bins + (scores if within_bins else 0.5)) / np.where(bin_counts, bin_counts, np.nan)
        scores = normal_quantiles(ranks)
    return Measurements(places, code_of[tokens[places]], scores)


@cache
def _token_tables(layout: Layout, fused_bins: tuple[int, ...] | None) -> tuple[Array, Array, Array]:
    """For each token, its code, its bin, and of how many bins that is one. [NUM] counts as the only bin."""
    if fused_bins is None and not layout.value_tokens:
        raise RepbenchError("These timelines don't say which tokens are bins. Delete results/tokens and run again.")
    widths = np.array(fused_bins or [0] * layout.code_count) + 1
    codes = np.arange(len(widths)).repeat(widths)
    bins = np.arange(len(codes)) - (widths.cumsum() - widths)[codes] - 1
    opening, shared = np.zeros(layout.first_value_token, np.int64), np.arange(layout.value_tokens)
    return (
        np.concatenate([np.full(layout.first_code_token, NO_CODE), codes]),
        np.concatenate([opening, shared, bins]),
        np.concatenate([opening, np.full_like(shared, len(shared)), np.where(bins < 0, 0, widths[codes] - 1)]),
    )


def fused_bin_numbers(layout: Layout) -> Array:
    """For each token, how many tokens back its bare code is: 1 for a code's lowest bin, and 0 if it is no fused bin."""
    code_of, bin_of, _ = _token_tables(layout, layout.fused_bins)
    return np.where(code_of == NO_CODE, 0, bin_of + 1)


def opens_timestamp(minutes: Array) -> Array:
    """Whether each token is the first of its timestamp. Tokens of one minute share a timestamp."""
    is_first = np.ones(len(minutes), bool)
    is_first[1:] = minutes[1:] != minutes[:-1]
    return is_first


@dataclass(frozen=True)
class Grid:
    """One admission's measurements, with a row for each timestamp and a column for each of `codes`."""

    minutes: Array
    codes: Array
    cells: Array  # Each measurement's place in the flattened grid.
    scores: Array

    @classmethod
    def from_measurements(cls, minutes: Array, measured: Measurements, codes: Array) -> Self:
        """`minutes` are those of all tokens, and `codes` ascend. Measurements of other codes are left out."""
        is_first, columns = opens_timestamp(minutes), np.searchsorted(codes, measured.codes)
        is_kept = codes.take(columns, mode="clip") == measured.codes
        cells = (is_first.cumsum()[measured.places] - 1) * len(codes) + columns
        return cls(minutes[is_first], codes, cells[is_kept], measured.scores[is_kept])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.minutes), len(self.codes)

    def counts(self) -> Array:
        """How many events each cell has, with a value or without."""
        return np.bincount(self.cells, minlength=math.prod(self.shape)).reshape(self.shape)

    def extremes_and_midrange(self) -> tuple[Array, Array, Array]:
        """Minus each cell's lowest score, its highest, and the middle of the two. NaN where it has none.

        The values of one timestamp have no order, so the midrange stands for them where one value is needed.
        """
        minus_lowest, highest = np.full((2, math.prod(self.shape)), np.nan, np.float32)
        np.fmax.at(minus_lowest, self.cells, -self.scores)
        np.fmax.at(highest, self.cells, self.scores)
        minus_lowest, highest = minus_lowest.reshape(self.shape), highest.reshape(self.shape)
        return minus_lowest, highest, (highest - minus_lowest) / 2
