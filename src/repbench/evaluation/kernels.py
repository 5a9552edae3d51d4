"""Rank metrics and sums under a block of weightings, of rows that were sorted once.

`weights[units[i], r]` is how often row i counts in weighting r. The inner loops run over the weightings. They have a
fixed length and few arrays, so that the compiler has the processor do several at once.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from repbench.evaluation.prefetch import prefetch

Array = NDArray[Any]

WEIGHTINGS = 128
ROWS_AHEAD, CACHE_LINE = 12, 64
kernel = njit(cache=True, error_model="numpy")


@njit(inline="always")
def _unit_at(units: Array, row: int, weights: Array) -> int:
    """Sorting scatters the units. Without this hint, two thirds of the time goes to waiting for their weights."""
    later = units[min(row + ROWS_AHEAD, len(units) - 1)]
    for byte in range(0, WEIGHTINGS + 1, CACHE_LINE):
        prefetch(weights, later * WEIGHTINGS + byte)  # type: ignore[call-arg]  # Numba passes the first argument.
    return units[row]


@kernel
def auroc_and_auprc(labels: Array, units: Array, ends: Array, weights: Array) -> Array:
    """Rows are sorted from the highest score down. `ends` holds the end of each run of ties, or of negatives alone."""
    tied, sums, start = np.zeros((2, WEIGHTINGS), np.int32), np.zeros((4, WEIGHTINGS)), 0
    positives, negatives, twice_area, precisions = 0, 1, 2, 3
    for end in ends:
        for row in range(start, end):
            label, unit = labels[row], _unit_at(units, row, weights)
            for r in range(WEIGHTINGS):
                tied[label, r] += weights[unit, r]
        start = end
        for r in range(WEIGHTINGS):
            misses, hits = np.float64(tied[0, r]), np.float64(tied[1, r])
            found, passed = sums[positives, r] + hits, sums[negatives, r] + misses
            sums[twice_area, r] += misses * (2 * found - hits)
            sums[precisions, r] += hits * found / max(1.0, found + passed)
            sums[positives, r], sums[negatives, r] = found, passed
            tied[0, r] = tied[1, r] = 0
    auroc = sums[twice_area] / (2 * sums[positives] * sums[negatives])
    return np.stack((auroc, np.where(sums[negatives] > 0, sums[precisions] / sums[positives], np.nan)))


@kernel
def label_ranks(units: Array, ends: Array, weights: Array, ranks: Array) -> Array:
    """Rows are sorted by label. Fill `ranks` with each run's doubled rank, and return the total and the ties' cubes."""
    counts, cubes, start = np.zeros((2, WEIGHTINGS), np.int32), np.zeros(WEIGHTINGS), 0
    tied, below = 0, 1
    for run, end in enumerate(ends):
        for row in range(start, end):
            unit = _unit_at(units, row, weights)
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
def spearman(units: Array, label_runs: Array, ends: Array, weights: Array, ranks: Array, of_labels: Array) -> Array:
    """Rows are sorted by score. `ranks` and `of_labels` come from `label_ranks`."""
    (total, label_cubes), sums, start = of_labels, np.zeros((5, WEIGHTINGS)), 0
    tied, tied_ranks, below, products, cubes = 0, 1, 2, 3, 4
    sums[below] = -total / 2
    for end in ends:
        for row in range(start, end):
            unit, run = _unit_at(units, row, weights), label_runs[row]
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
    # Centred ranks have a sum of squares that is a twelfth of what the ties' cubes leave of the total's.
    spread = (total * total * total - label_cubes) * (total * total * total - sums[cubes])
    return np.where(spread > 0, 6 * sums[products] / np.sqrt(spread), np.nan)


@kernel
def weighted_sums(units: Array, columns: Array, terms: Array, width: int, weights: Array) -> Array:
    """A sparse matrix times the weights, without a copy of those as floats."""
    sums = np.zeros((width, WEIGHTINGS))
    for entry in range(len(terms)):
        unit, column, term = units[entry], columns[entry], terms[entry]
        for r in range(WEIGHTINGS):
            sums[column, r] += term * weights[unit, r]
    return sums
