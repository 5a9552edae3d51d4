"""Numba kernels that compute a metric under a block of weightings, from rows that were sorted once.

`weights[units[i], r]` is how often row i counts in weighting r. The inner loops run over the weightings. They have a
fixed length and touch few arrays, so that the compiler vectorizes them. `ends` holds the end of each run of ties.
"""

import numpy as np
from numba import njit

from repbench.evaluation.prediction import Array

WEIGHTINGS = 128  # In one block.
kernel = njit(cache=True, error_model="numpy")


@kernel
def auroc_and_auprc(labels: Array, units: Array, ends: Array, weights: Array) -> Array:
    """AUROC and average precision, for rows sorted from the highest score down."""
    tied, sums, start = np.zeros((2, WEIGHTINGS), np.int32), np.zeros((4, WEIGHTINGS)), 0
    positives, negatives, twice_area, precisions = 0, 1, 2, 3
    for end in ends:
        for row in range(start, end):
            label, unit = labels[row], units[row]
            for r in range(WEIGHTINGS):
                tied[label, r] += weights[unit, r]
        start = end
        for r in range(WEIGHTINGS):
            new_negatives, new_positives = np.float64(tied[0, r]), np.float64(tied[1, r])
            all_positives = sums[positives, r] + new_positives
            all_negatives = sums[negatives, r] + new_negatives
            sums[twice_area, r] += new_negatives * (2 * all_positives - new_positives)
            sums[precisions, r] += new_positives * all_positives / max(1.0, all_positives + all_negatives)
            sums[positives, r], sums[negatives, r] = all_positives, all_negatives
            tied[0, r] = tied[1, r] = 0
    auroc = sums[twice_area] / (2 * sums[positives] * sums[negatives])
    return np.stack((auroc, np.where(sums[negatives] > 0, sums[precisions] / sums[positives], np.nan)))


@kernel
def label_ranks(units: Array, ends: Array, weights: Array, ranks: Array) -> Array:
    """Fill `ranks` with twice the rank of each run of tied labels, for rows sorted by label.

    Returns the total weight, and the sum of the cubed sizes of the runs, which corrects for ties.
    """
    counts, cubes, start = np.zeros((2, WEIGHTINGS), np.int32), np.zeros(WEIGHTINGS), 0
    tied, below = 0, 1
    for run, end in enumerate(ends):
        for row in range(start, end):
            unit = units[row]
            for r in range(WEIGHTINGS):
                counts[tied, r] += weights[unit, r]
        start = end
        for r in range(WEIGHTINGS):
            size = counts[tied, r]
            ranks[run, r] = 2 * counts[below, r] + size
            cubes[r] += np.float64(size) * size * size
            counts[tied, r], counts[below, r] = 0, counts[below, r] + size
    return np.stack((counts[below].astype(np.float64), cubes))


@kernel
def spearman(units: Array, label_runs: Array, ends: Array, weights: Array, ranks: Array, label_sums: Array) -> Array:
    """Spearman correlation, for rows sorted by score. `ranks` and `label_sums` come from `label_ranks`."""
    (total, label_cubes), sums, start = label_sums, np.zeros((5, WEIGHTINGS)), 0
    tied, tied_ranks, below, products, cubes = 0, 1, 2, 3, 4
    sums[below] = -total / 2
    for end in ends:
        for row in range(start, end):
            unit, run = units[row], label_runs[row]
            for r in range(WEIGHTINGS):
                weight = np.float64(weights[unit, r])
                sums[tied, r] += weight
                sums[tied_ranks, r] += weight * ranks[run, r]
        start = end
        for r in range(WEIGHTINGS):
            size = sums[tied, r]
            sums[products, r] += sums[tied_ranks, r] * (sums[below, r] + size / 2)
            sums[cubes, r] += size * size * size
            sums[below, r] += size
            sums[tied, r] = sums[tied_ranks, r] = 0.0
    # The sum of squares of centred ranks is (total^3 - the sum of the runs' cubed sizes) / 12.
    spread = (total * total * total - label_cubes) * (total * total * total - sums[cubes])
    return np.where(spread > 0, 6 * sums[products] / np.sqrt(spread), np.nan)


@kernel
def weighted_sums(units: Array, columns: Array, terms: Array, width: int, weights: Array) -> Array:
    """Multiply a sparse matrix by the weights, without copying those as floats."""
    sums = np.zeros((width, WEIGHTINGS))
    for entry in range(len(terms)):
        unit, column, term = units[entry], columns[entry], terms[entry]
        for r in range(WEIGHTINGS):
            sums[column, r] += term * weights[unit, r]
    return sums
