"""Bootstrap intervals and the paired permutation test. Units are drawn once, for all arms and outcomes."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from repbench.config.settings import Statistics
from repbench.evaluation.metrics import Results, all_metrics, error_metrics, rank_metrics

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
        count, rng = len(self.unit_ids), np.random.default_rng(settings.seed)
        # Row 0 of each is the data as observed.
        self._draws = np.ones((settings.resamples + 1, count), dtype=np.uint8)
        for draw in self._draws[1:] if count else ():
            draw[:] = np.bincount(rng.integers(count, size=count), minlength=count)
        swaps = rng.integers(2, size=self._draws.shape, dtype=np.uint8)
        swaps[0] = 0
        self._swapped = np.hstack([1 - swaps, swaps])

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
        by_rank = self._swaps(rank_metrics, task, labels, rankdata(first), rankdata(second), units)
        return by_rank | self._swaps(error_metrics, task, labels, first, second, units)

    def rank_gaps(self, task: str, labels: Array, first: Array, second: Array, units: Array) -> dict[str, Array]:
        """The first arm's lead as observed, then under each swap. Outcomes share the swaps, so leads add up."""
        by_rank = self._swaps(rank_metrics, task, labels, rankdata(first), rankdata(second), units)
        return {metric: one - other for metric, (one, other) in by_rank.items()}

    def _swaps(
        self, metrics: Callable[..., Results], task: str, labels: Array, first: Array, second: Array, units: Array
    ) -> dict[str, tuple[Array, Array]]:
        """Rank metrics are given ranks, which put the arms on one scale. Mixing raw scores loses most of the power."""
        # With both arms' rows stacked, a swap is a weighting. Its complement is the same weighting of the other stack.
        both_labels, both_units = np.tile(labels, 2), np.concatenate([units, units + len(self.unit_ids)])
        of_first, of_second = (
            metrics(task, both_labels, np.concatenate(stack), both_units, self._swapped)
            for stack in ((first, second), (second, first))
        )
        return {metric: (of_first[metric], of_second[metric]) for metric in of_first}


def p_of_gaps(gaps: Array, scale: float = 1) -> float:
    """Two-sided. The first gap is the observed one, and `scale` is the size of the metric."""
    smaller = np.abs(gaps[1:]) < abs(gaps[0]) - TIE_TOLERANCE * max(1, scale)
    return np.nan if np.isnan(gaps[0]) else float((1 + np.sum(~smaller)) / len(gaps))


def _as_estimates(results: dict[str, Array]) -> dict[str, Estimate]:
    return {metric: Estimate(float(values[0]), values[1:]) for metric, values in results.items()}
