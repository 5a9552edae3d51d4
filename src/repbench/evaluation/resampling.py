"""Bootstrap intervals and the paired permutation test. Units are drawn once, for all arms and outcomes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from repbench.config.settings import Statistics
from repbench.evaluation.metrics import Results, Weightings, all_metrics, error_metrics, error_terms, rank_metrics

Array = NDArray[Any]

# Rounding must not make a difference that equals the observed one look smaller.
TIE_TOLERANCE = 1e-10


class Estimate(NamedTuple):
    value: float
    resampled: Array

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @classmethod
    def mean(cls, estimates: Iterable["Estimate"]) -> "Estimate":
        """The mean is taken within each resample, so its interval allows for how the estimates move together."""
        values, resampled = zip(*estimates, strict=True)
        return cls(float(np.mean(values)), np.mean(resampled, axis=0))


class Resampler:
    def __init__(self, unit_ids: Array, settings: Statistics) -> None:
        self.settings = settings
        self.unit_ids = np.unique(unit_ids)
        draws, swaps = drawn(len(self.unit_ids), settings)
        self._draws, self._swaps = Weightings.of(draws), Weightings.of(swaps)

    @cached_property
    def _kept_or_swapped(self) -> Weightings:
        return Weightings(self._swaps.count, [np.vstack([1 - block, block]) for block in self._swaps.blocks])

    def units(self, ids: Array) -> Array:
        if not np.isin(ids, self.unit_ids).all():
            raise ValueError("Some rows belong to no unit of this resampler")
        return np.searchsorted(self.unit_ids, ids)

    def estimates(self, task: str, labels: Array, predictions: Array, units: Array) -> dict[str, Estimate]:
        return _as_estimates(all_metrics(task, labels, predictions, units, self._draws))

    def rank_estimates(self, task: str, labels: Array, predictions: Array, units: Array) -> dict[str, Estimate]:
        return _as_estimates(rank_metrics(task, labels, predictions, units, self._draws))

    def interval(self, estimate: Estimate) -> tuple[float, float]:
        """Percentiles of the resamples in which the metric is defined, or NaN if that is under half of them."""
        defined = estimate.resampled[~np.isnan(estimate.resampled)]
        if 2 * len(defined) < len(estimate.resampled):
            return np.nan, np.nan
        tail = (1 - self.settings.confidence) / 2
        low, high = np.quantile(defined, [tail, 1 - tail])
        return float(low), float(high)

    def paired_p_values(self, task: str, labels: Array, first: Array, second: Array, units: Array) -> dict[str, float]:
        """Two-sided, from swapping the two arms' scores within units."""
        swapped = self.swapped(task, labels, first, second, units)
        return {metric: p_of_gaps(one - other, abs(one[0])) for metric, (one, other) in swapped.items()}

    def swapped(
        self, task: str, labels: Array, first: Array, second: Array, units: Array
    ) -> dict[str, tuple[Array, Array]]:
        """Each metric of both arms: as observed, then under each swap."""
        one, other = (error_terms(task, labels, predictions) for predictions in (first, second))
        moved = self._swaps.sums(other - one, units)
        of_first = error_metrics(task, one.sum(axis=1, keepdims=True) + moved)
        of_second = error_metrics(task, other.sum(axis=1, keepdims=True) - moved)
        return self._swapped_ranks(task, labels, first, second, units) | _paired(of_first, of_second)

    def rank_gaps(self, task: str, labels: Array, first: Array, second: Array, units: Array) -> dict[str, Array]:
        """The first arm's lead as observed, then under each swap. Outcomes share the swaps, so leads add up."""
        by_rank = self._swapped_ranks(task, labels, first, second, units)
        return {metric: one - other for metric, (one, other) in by_rank.items()}

    def _swapped_ranks(
        self, task: str, labels: Array, first: Array, second: Array, units: Array
    ) -> dict[str, tuple[Array, Array]]:
        """Ranks put the arms on one scale. Mixing raw scores loses most of the power."""
        # With both arms' rows stacked, a swap is a weighting. Its complement is the same weighting of the other stack.
        both_labels, both_units = np.tile(labels, 2), np.concatenate([units, units + len(self.unit_ids)])
        ranks = rankdata(first), rankdata(second)
        of_first, of_second = (
            rank_metrics(task, both_labels, np.concatenate(stack), both_units, self._kept_or_swapped)
            for stack in (ranks, ranks[::-1])
        )
        return _paired(of_first, of_second)


def drawn(units: int, settings: Statistics) -> tuple[Array, Array]:
    """How often each resample draws each unit, and which units each permutation swaps. Row 0 is as observed."""
    rng, draws = np.random.default_rng(settings.seed), np.ones((settings.resamples + 1, units), dtype=np.uint8)
    for draw in draws[1:] if units else ():
        draw[:] = np.bincount(rng.integers(units, size=units), minlength=units)
    swaps = rng.integers(2, size=draws.shape, dtype=np.uint8)
    swaps[0] = 0
    return draws, swaps


def _paired(one: Results, other: Results) -> dict[str, tuple[Array, Array]]:
    return {metric: (one[metric], other[metric]) for metric in one}


def p_of_gaps(gaps: Array, scale: float = 1) -> float:
    """Two-sided. The first gap is the observed one, and `scale` is the size of the metric."""
    smaller = np.abs(gaps[1:]) < abs(gaps[0]) - TIE_TOLERANCE * max(1, scale)
    return np.nan if np.isnan(gaps[0]) else float((1 + np.sum(~smaller)) / len(gaps))


def _as_estimates(results: dict[str, Array]) -> dict[str, Estimate]:
    return {metric: Estimate(float(values[0]), values[1:]) for metric, values in results.items()}
