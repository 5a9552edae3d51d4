"""Rank metrics under many weightings of rows that were sorted once.

`weights[r, units[i]]` is how often row i counts in resample r.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]


@njit(cache=True)
def auroc_and_auprc(labels: Array, units: Array, ends: Array, weights: Array) -> Array:
    """Rows are sorted from the highest score down, and `ends` holds the end of each run of ties."""
    result = np.full((2, len(weights)), np.nan)
    for resample in range(len(weights)):
        weight_of = weights[resample]
        positives = negatives = twice_area = start = 0
        precision_sum = 0.0
        for end in ends:
            tied = tied_positives = 0
            for row in range(start, end):
                weight = weight_of[units[row]]
                tied += weight
                tied_positives += weight * labels[row]
            start = end
            twice_area += (tied - tied_positives) * (2 * positives + tied_positives)
            positives += tied_positives
            negatives += tied - tied_positives
            if tied_positives:
                precision_sum += tied_positives * positives / (positives + negatives)
        if positives and negatives:
            result[0, resample] = twice_area / (2 * positives * negatives)
            result[1, resample] = precision_sum / positives
    return result


@njit(cache=True)
def spearman(label_groups: Array, score_groups: Array, units: Array, weights: Array) -> Array:
    """A row's group is the position of its value among the distinct values."""
    result = np.full(len(weights), np.nan)
    label_ranks, score_ranks = np.empty(label_groups.max() + 1), np.empty(score_groups.max() + 1)
    for resample in range(len(weights)):
        weight_of = weights[resample]
        label_ranks[:], score_ranks[:] = 0.0, 0.0
        for row in range(len(units)):
            label_ranks[label_groups[row]] += weight_of[units[row]]
            score_ranks[score_groups[row]] += weight_of[units[row]]
        spread = _centre_ranks(label_ranks) * _centre_ranks(score_ranks)
        if spread > 0:
            product = 0.0
            for row in range(len(units)):
                product += weight_of[units[row]] * label_ranks[label_groups[row]] * score_ranks[score_groups[row]]
            result[resample] = product / np.sqrt(spread)
    return result


@njit(cache=True)
def _centre_ranks(groups: Array) -> float:
    """Replace each group's weight by its mean rank less the overall mean, and return the sum of their squares."""
    below, squares = -groups.sum() / 2, 0.0
    for group in range(len(groups)):
        weight = groups[group]
        groups[group] = below + weight / 2
        squares += weight * groups[group] ** 2
        below += weight
    return squares
