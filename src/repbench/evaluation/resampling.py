"""Bootstrap intervals and the paired permutation test.

A unit is a patient or an admission. Units are drawn once, so all arms and outcomes share their resamples.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from repbench.config.settings import Statistics
from repbench.evaluation.kernels import WEIGHTINGS
from repbench.evaluation.metrics import Results, Weightings, all_metrics, error_metrics, error_terms, rank_metrics
from repbench.evaluation.prediction import Array

# Rounding must not make a difference that equals the observed one look smaller.
TIE_TOLERANCE = 1e-10
# A hit is a permutation with a difference as large as the observed one. This many fix a p-value well enough.
ENOUGH_HITS = 10
# By metric, both arms' values: as observed, then under each swap.
Swapped = dict[str, tuple[Array, Array]]


class Estimate(NamedTuple):
    """A metric as observed, and in each bootstrap resample."""

    value: float
    resampled: Array

    @property
    def standard_error(self) -> float:
        return float(np.nanstd(self.resampled, ddof=1))

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @classmethod
    def mean(cls, estimates: Iterable["Estimate"]) -> "Estimate":
        """The mean over outcomes, seeds or arms. It is taken within each resample, to keep their correlation."""
        values, resampled = zip(*estimates, strict=True)
        return cls(float(np.mean(values)), np.mean(resampled, axis=0))


class Swaps:
    """For each permutation, the units whose predictions the two arms exchange. The first exchanges none."""

    def __init__(self, swapped: Weightings) -> None:
        self.swapped = swapped

    @cached_property
    def kept_or_swapped(self) -> Weightings:
        return Weightings(self.swapped.count, [np.vstack([1 - block, block]) for block in self.swapped.blocks])


class Resampler:
    """The bootstrap resamples and the permutations of one set of units."""

    def __init__(self, unit_ids: Array, settings: Statistics) -> None:
        self.settings = settings
        self.unit_ids = np.unique(unit_ids)
        draws, swaps = draw_resamples(len(self.unit_ids), settings)
        self._draws, self._swaps = Weightings.from_matrix(draws), Swaps(Weightings.from_matrix(swaps))

    def units(self, ids: Array) -> Array:
        """The index of each row's unit, which the other methods take as `units`."""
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

    def columns(self, estimate: Estimate, name: str = "value", interval: str = "ci") -> dict[str, float]:
        """An estimate and its interval as table columns: `value`, `ci_low` and `ci_high` by default."""
        low, high = self.interval(estimate)
        return {name: estimate.value, f"{interval}_low": low, f"{interval}_high": high}

    def p_values(self, metrics_under: Callable[[Swaps], Swapped], family: int) -> dict[str, float]:
        """Two-sided permutation p-values of the statistics that `metrics_under` computes for any swaps.

        A test with few hits goes on until it has enough, or until its p could survive adjustment among `family` tests.
        Stopping at a fixed number of hits keeps p valid (Besag and Clifford's sequential test).
        """
        hits = {metric: _hits(*pair) for metric, pair in metrics_under(self._swaps).items()}
        further = self._further_swaps(family)
        while (unsettled := [metric for metric in hits if _has_few(hits[metric])]) and (swaps := next(further, None)):
            more = metrics_under(swaps)
            hits |= {metric: np.append(hits[metric], _hits(*more[metric])) for metric in unsettled}
        return {metric: _p_value(hits[metric], self.settings.resamples) for metric in hits}

    def _further_swaps(self, family: int) -> Iterator[Swaps]:
        """More permutations, the same for every test. They are drawn again each time, as they can take gigabytes."""
        settings, units = self.settings, len(self.unit_ids)
        max_permutations = math.ceil(family / (1 - settings.confidence)) if settings.extend_permutations else 0
        for done in range(settings.resamples, max_permutations, settings.resamples):
            rng = np.random.default_rng([settings.seed, done])
            count = 1 + min(settings.resamples, max_permutations - done)
            bits = rng.integers(256, size=(math.ceil(count / WEIGHTINGS), units, WEIGHTINGS // 8), dtype=np.uint8)
            blocks = np.unpackbits(bits, axis=-1)
            blocks[0, :, 0] = 0
            yield Swaps(Weightings(count, list(blocks)))

    def swapped(
        self, task: str, labels: Array, first: Array, second: Array, units: Array, swaps: Swaps | None = None
    ) -> Swapped:
        """Both arms' metrics under each permutation."""
        swaps = swaps or self._swaps
        one, other = (error_terms(task, labels, predictions) for predictions in (first, second))
        moved = swaps.swapped.sums(other - one, units)
        first_metrics = error_metrics(task, one.sum(axis=1, keepdims=True) + moved)
        second_metrics = error_metrics(task, other.sum(axis=1, keepdims=True) - moved)
        return self._swapped_ranks(task, labels, first, second, units, swaps) | _paired(first_metrics, second_metrics)

    def _swapped_ranks(
        self, task: str, labels: Array, first: Array, second: Array, units: Array, swaps: Swaps
    ) -> Swapped:
        """The rank metrics. Ranks are swapped, since mixing raw scores of two scales loses most of the power."""
        # With both arms' rows stacked, a swap is a weighting. Its complement is the same weighting of the other stack.
        both_labels, both_units = np.tile(labels, 2), np.concatenate([units, units + len(self.unit_ids)])
        ranks = rankdata(first), rankdata(second)
        first_metrics, second_metrics = (
            rank_metrics(task, both_labels, np.concatenate(stack), both_units, swaps.kept_or_swapped)
            for stack in (ranks, ranks[::-1])
        )
        return _paired(first_metrics, second_metrics)


def draw_resamples(units: int, settings: Statistics) -> tuple[Array, Array]:
    """How often each resample draws each unit, and which units each permutation swaps. Row 0 is as observed."""
    rng, draws = np.random.default_rng(settings.seed), np.ones((settings.resamples + 1, units), dtype=np.uint8)
    for draw in draws[1:] if units else ():
        draw[:] = np.bincount(rng.integers(units, size=units), minlength=units)
    swaps = rng.integers(2, size=draws.shape, dtype=np.uint8)
    swaps[0] = 0
    return draws, swaps


def _paired(one: Results, other: Results) -> Swapped:
    return {metric: (one[metric], other[metric]) for metric in one}


def _hits(one: Array, other: Array) -> Array:
    """Which swaps give a gap as large as the observed one. There are none to count if that is undefined."""
    gaps = np.abs(one - other)
    is_smaller = gaps[1:] < gaps[0] - TIE_TOLERANCE * max(1, abs(one[0]))
    return np.zeros(0, dtype=bool) if np.isnan(gaps[0]) else ~is_smaller


def _has_few(hits: Array) -> bool:
    return bool(len(hits) and hits.sum() < ENOUGH_HITS)


def _p_value(hits: Array, min_permutations: int) -> float:
    """The sequential p-value if the test stopped early after its first `min_permutations`, or else the usual one."""
    if not len(hits):
        return np.nan
    if len(hits) > min_permutations and not _has_few(hits):
        return ENOUGH_HITS / float(np.flatnonzero(hits)[ENOUGH_HITS - 1] + 1)
    return float((1 + hits.sum()) / (1 + len(hits)))


def _as_estimates(results: dict[str, Array]) -> dict[str, Estimate]:
    return {metric: Estimate(float(values[0]), values[1:]) for metric, values in results.items()}
