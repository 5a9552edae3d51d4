"""Every metric, under many weightings of the rows at once. A bootstrap and a permutation are both weightings.

`weights[r, units[i]]` is how often row i counts in weighting r. A metric that a weighting leaves undefined is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from repbench.evaluation import kernels
from repbench.evaluation.schemas import THRESHOLD

Array = NDArray[Any]
Results = dict[str, Array]

CALIBRATION_BINS = 15
WEIGHTINGS_PER_PRODUCT = 128


def rank_metrics(task: str, labels: Array, scores: Array, units: Array, weights: Array) -> Results:
    """The metrics that depend only on the order of the scores."""
    if task != "regression":
        order = np.argsort(-scores, kind="stable")
        ends = np.append(np.flatnonzero(np.diff(scores[order])) + 1, len(scores))
        auroc, auprc = kernels.auroc_and_auprc(labels[order].astype(np.int64), units[order], ends, weights)
        return {"auroc": auroc, "auprc": auprc}
    label_groups, score_groups = (np.unique(values, return_inverse=True)[1] for values in (labels, scores))
    return {"spearman": kernels.spearman(label_groups, score_groups, units, weights)}


def error_metrics(task: str, labels: Array, predictions: Array, units: Array, weights: Array) -> Results:
    """The metrics that depend on the predictions' own scale."""
    errors = labels - predictions
    with np.errstate(divide="ignore", invalid="ignore"):
        if task == "decision":
            called = predictions >= THRESHOLD
            hits, calls, positives = _weighted_means([called * labels, called, labels], units, weights)
            return {"precision": hits / calls, "recall": hits / positives, "f1": 2 * hits / (calls + positives)}
        if task == "binary":
            # Edges belong to the bin below, as in scikit-learn's calibration_curve.
            bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], predictions)
            by_bin = [errors * (bins == number) for number in np.unique(bins)]
            brier, *gaps = _weighted_means([errors**2, *by_bin], units, weights)
            return {"brier": brier, "ece": np.abs(gaps).sum(axis=0)}
        centred = labels - labels.mean()
        absolute, squared, mean, mean_square = _weighted_means(
            [np.abs(errors), errors**2, centred, centred**2], units, weights
        )
        variance = np.where(mean_square - mean**2 > 1e-12 * mean_square, mean_square - mean**2, np.nan)
        return {"mae": absolute, "rmse": np.sqrt(squared), "r2": 1 - squared / variance}


def all_metrics(task: str, labels: Array, predictions: Array, units: Array, weights: Array) -> Results:
    arguments = (task, labels, predictions, units, weights)
    return rank_metrics(*arguments) | error_metrics(*arguments)


def _weighted_means(columns: list[Array], units: Array, weights: Array) -> Array:
    per_unit = np.array([np.bincount(units, column, weights.shape[1]) for column in [np.ones(len(units)), *columns]])
    chunks = range(0, len(weights), WEIGHTINGS_PER_PRODUCT)
    sums = np.hstack([per_unit @ weights[at : at + WEIGHTINGS_PER_PRODUCT].T.astype(np.float64) for at in chunks])
    return sums[1:] / sums[0]
