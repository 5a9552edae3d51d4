"""Every metric, under many weightings of the rows at once. A bootstrap and a permutation are both weightings.

A metric that a weighting leaves undefined is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from repbench.errors import RepbenchError
from repbench.evaluation import kernels
from repbench.evaluation.prediction import Array
from repbench.io.schemas import THRESHOLD

Results = dict[str, Array]

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Weightings:
    """Many weightings of the same units, laid out for the kernels."""

    count: int
    blocks: list[Array]  # Each has a row per unit and a column per weighting, and fits the CPU cache.

    @classmethod
    def from_matrix(cls, weights: Array) -> Self:
        """`weights[r, unit]` is how often a unit's rows count in weighting r. The last block is padded."""
        rows = np.arange(len(weights) + -len(weights) % kernels.WEIGHTINGS).reshape(-1, kernels.WEIGHTINGS)
        return cls(len(weights), [np.ascontiguousarray(weights.take(block, axis=0, mode="clip").T) for block in rows])

    def apply(self, kernel: Callable[[Array], Array]) -> Array:
        return np.concatenate([kernel(block) for block in self.blocks], axis=-1)[..., : self.count]

    def sums(self, terms: Array, units: Array) -> Array:
        """For each row of `terms`, its sum under each weighting."""
        per_unit = np.array([np.bincount(units, term) for term in terms]).T
        units, columns = map(np.ascontiguousarray, per_unit.nonzero())
        return self.apply(partial(kernels.weighted_sums, units, columns, per_unit[units, columns], len(terms)))


def rank_metrics(task: str, labels: Array, scores: Array, units: Array, weights: Weightings) -> Results:
    """The metrics that depend only on the order of the scores."""
    if np.isnan(scores).any():
        raise RepbenchError("Some predictions are NaN, so they have no order. Delete them and run again.")
    if task != "regression":
        order = np.argsort(-scores, kind="stable")
        labels, units, ends = labels[order].astype(np.int64), units[order], _ends_of_ties(scores[order])
        # The order among neighbouring negatives changes neither metric, so they count as one run.
        has_positive = np.diff(labels.cumsum()[ends - 1], prepend=0) > 0
        ends = ends[has_positive | np.append(has_positive[1:], True)]
        auroc, auprc = weights.apply(partial(kernels.auroc_and_auprc, labels, units, ends))
        return {"auroc": auroc, "auprc": auprc}
    by_label, by_score = np.argsort(labels), np.argsort(scores)
    label_ends, label_runs = _ends_of_ties(labels[by_label]), np.unique(labels, return_inverse=True)[1]
    label_order = units[by_label], label_ends
    score_order = units[by_score], label_runs[by_score], _ends_of_ties(scores[by_score])
    ranks = np.empty((len(label_ends), kernels.WEIGHTINGS), np.int32)

    def spearman(block: Array) -> Array:
        return kernels.spearman(*score_order, block, ranks, kernels.label_ranks(*label_order, block, ranks))

    return {"spearman": weights.apply(spearman)}


def _ends_of_ties(ordered: Array) -> Array:
    return np.append(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(ordered))


def error_terms(task: str, labels: Array, predictions: Array) -> Array:
    """Terms with a column for each prediction. `error_metrics` needs only their sums."""
    errors, ones = labels - predictions, np.ones(len(labels))
    if task == "decision":
        called = predictions >= THRESHOLD
        return np.array([ones, called * labels, called, labels])
    if task == "binary":
        # Edges belong to the bin below, as in scikit-learn's calibration_curve.
        bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], predictions)
        return np.array([ones, errors**2, *(errors * (bins == number) for number in range(CALIBRATION_BINS))])
    centred = labels - labels.mean()
    return np.array([ones, np.abs(errors), errors**2, centred, centred**2])


@np.errstate(divide="ignore", invalid="ignore")
def error_metrics(task: str, sums: Array) -> Results:
    """The metrics that depend on the scale of the predictions, from the sums of `error_terms`."""
    means = sums[1:] / sums[0]
    if task == "decision":
        hits, calls, positives = means
        return {"precision": hits / calls, "recall": hits / positives, "f1": 2 * hits / (calls + positives)}
    if task == "binary":
        return {"brier": means[0], "ece": np.abs(means[1:]).sum(axis=0)}
    absolute, squared, mean, mean_square = means
    variance = np.where(mean_square - mean**2 > 1e-12 * mean_square, mean_square - mean**2, np.nan)
    return {"mae": absolute, "rmse": np.sqrt(squared.clip(min=0)), "r2": 1 - squared / variance}


def all_metrics(task: str, labels: Array, predictions: Array, units: Array, weights: Weightings) -> Results:
    sums = weights.sums(error_terms(task, labels, predictions), units)
    return rank_metrics(task, labels, predictions, units, weights) | error_metrics(task, sums)
