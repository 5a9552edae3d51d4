"""Breakpoints and scales from counted values, and the bins that they give.

Values and breakpoints are both float32, so a value equal to a breakpoint compares as equal.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from repbench.io.timelines import normal_quantiles

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
# Takes a code's distinct training values in order, how often each occurs, and a number of bins. Returns one breakpoint
# fewer than that, in order. Equal breakpoints leave a bin empty.
BinningRule = Callable[[Floats, Ints, int], Floats]

IQR_PER_STANDARD_DEVIATION = 1.35
Z_LIMIT = 5.0
VALUES_PER_QUANTILE = 10


def quantiles(values: Floats, counts: Ints, parts: int) -> NDArray[np.float64]:
    """The linearly interpolated cuts into equal parts, of sorted values that each occur `counts` times.

    >>> quantiles(np.float32([1, 2, 10]), np.array([1, 2, 1]), 4).tolist()
    [1.75, 2.0, 4.0]
    """
    ends = np.cumsum(counts)
    # Whole numbers, so that a cut that falls on a value is that value exactly.
    below, remainder = np.divmod(np.arange(1, parts) * (ends[-1] - 1), parts)
    lower, upper = (
        values[np.searchsorted(ends, rank, side="right")].astype(np.float64)
        for rank in (below, np.minimum(below + 1, ends[-1] - 1))
    )
    return lower + (upper - lower) * remainder / parts


def quantile_breakpoints(values: Floats, counts: Ints, bins: int) -> Floats:
    """The default binning rule: each bin holds an equal share of the values."""
    return quantiles(values, counts, bins).astype(np.float32)


def score_quantiles(values: Floats, counts: Ints, bins: int) -> Floats:
    """The quantiles that normal scores are read off. A code with few values gets few, with straight lines between.

    Its centiles would spell out every value, with the lowest and the highest.

    >>> score_quantiles(np.float32(range(13)), np.ones(13, int), 8).tolist()
    [3.0, 3.0, 4.5, 6.0, 7.5, 9.0, 9.0]
    """
    parts = int(np.clip(counts.sum() // VALUES_PER_QUANTILE, 4, max(4, bins)))
    known = quantiles(values, counts, parts)
    return np.interp(np.arange(1, bins) / bins, np.arange(1, parts) / parts, known).astype(np.float32)


def anchored_breakpoints(
    values: Floats,
    counts: Ints,
    bins: tuple[int, int, int],
    low: float,
    high: float,
    rule: BinningRule = quantile_breakpoints,
) -> Floats:
    """The rule's bins below, within and above the reference range. Both limits count as normal."""
    first_normal, first_high = np.float32(low), np.nextafter(np.float32(high), np.float32(np.inf))

    def cuts(inside: NDArray[np.bool_], parts: int, if_empty: np.float32) -> Floats:
        if parts == 1 or not inside.any():
            return np.full(parts - 1, if_empty)
        return rule(values[inside], counts[inside], parts)

    is_low, is_high = values < first_normal, values >= first_high
    below, within, above = (
        cuts(is_low, bins[0], first_normal),
        cuts(~is_low & ~is_high, bins[1], first_normal),
        cuts(is_high, bins[2], first_high),
    )
    return np.array([*below, first_normal, *within, first_high, *above], dtype=np.float32)


def separate_tied_minimum(breakpoints: Floats, values: Floats, anchors: Sequence[int] = ()) -> Floats:
    """If ties at the lowest of the sorted values put them all in one bin, move a breakpoint to just above it.

    The breakpoints at the places `anchors` are the limits of normal, and stay.

    >>> values = np.float32([0, 5])
    >>> np.searchsorted(separate_tied_minimum(np.float32([0, 0, 0]), values), values, side="right").tolist()
    [2, 3]
    """
    lowest_bin, highest_bin = np.searchsorted(breakpoints, values[[0, -1]], side="right")
    edge, moved = lowest_bin - 1, breakpoints.copy()
    if len(values) > 1 and lowest_bin == highest_bin and edge not in (-1, *anchors) and breakpoints[edge] == values[0]:
        moved[edge] = np.nextafter(values[0], np.float32(np.inf))
    return moved


def reachable_bins(breakpoints: Floats) -> Ints:
    """The numbers of the bins that some value can fall in.

    >>> reachable_bins(np.float32([1, 2, 2, 2, 3])).tolist()
    [0, 1, 4, 5]
    """
    return np.flatnonzero(is_reachable(breakpoints))


def is_reachable(breakpoints: Floats) -> NDArray[np.bool_]:
    """Whether a value can fall in each bin along the last axis. None lies between two equal breakpoints."""
    is_reached = np.ones((*breakpoints.shape[:-1], breakpoints.shape[-1] + 1), dtype=bool)
    is_reached[..., 1:-1] = breakpoints[..., 1:] > breakpoints[..., :-1]
    return is_reached


def assign_bins(table: Floats, rows: NDArray[np.integer], values: Floats) -> Ints:
    """How many breakpoints in its row of the table each value is at or above: one binary search for all values."""
    width = table.shape[1]
    starts = rows.astype(np.int64) * width
    at, left = starts.copy(), width
    while half := left // 2:
        at += half * (table.take(at + half) <= values)
        left -= half
    return at - starts + (table.take(at) <= values)


def soft_weights(table: Floats, rows: NDArray[np.integer], values: Floats, bins: Ints) -> Floats:
    """How far each value lies through its bin: that bin's weight against the one below. The outer bins stand alone."""
    at = rows * table.shape[1] + bins
    lower, upper = (table.take(at + step, mode="clip").astype(np.float64) for step in (-1, 0))
    is_inner = (bins > 0) & (bins < table.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(is_inner, (values - lower) / (upper - lower), 1).astype(np.float32)


def normal_scores(table: Floats, rows: NDArray[np.integer], values: Floats) -> Floats:
    """The normal score of each value's rank, read off its row of quantiles. Tied values take their middle rank.

    >>> scores = normal_scores(np.float32([[1, 2, 2]]), np.zeros(3, int), np.float32([0, 1.5, 2]))
    >>> scores.astype(float).round(2).tolist()
    [-1.15, -0.32, 0.32]
    """
    at_or_below, below = (assign_bins(table, rows, each) for each in (values, np.nextafter(values, -np.inf)))
    is_inner = (at_or_below > 0) & (at_or_below < table.shape[1])
    between = at_or_below + np.where(is_inner, soft_weights(table, rows, values, at_or_below), 0.5)
    ranks = np.where(below < at_or_below, (below + 1 + at_or_below) / 2, between)
    return normal_quantiles(ranks / (table.shape[1] + 1))


def median_and_scale(values: Floats, counts: Ints) -> tuple[float, float]:
    """The median, and a robust standard deviation from the quartiles.

    Where those coincide, the scale is the median distance of the values that differ, or else 1.
    """
    first, median, third = quantiles(values, counts, 4).tolist()
    if third > first:
        return median, (third - first) / IQR_PER_STANDARD_DEVIATION
    distances = np.abs(values - np.float32(median))
    order = np.argsort(distances)
    order = order[distances[order] > 0]
    return median, float(quantiles(distances[order], counts[order], 2)[0]) if len(order) else 1.0


def z_scores(values: Floats, medians: NDArray[np.float64], scales: NDArray[np.float64]) -> Floats:
    return np.clip((values - medians) / scales, -Z_LIMIT, Z_LIMIT).astype(np.float32)
