"""Merge neighbouring bins of a figure until none stands for a handful of patients."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


def merged_bins(counts: NDArray[Any], least: int) -> list[slice]:
    """Runs of rows in which every column sums to `least` or more. What is left at the end joins the last run.

    >>> [(run.start, run.stop) for run in merged_bins(np.array([[5], [6], [20], [3]]), 11)]
    [(0, 2), (2, 4)]
    >>> merged_bins(np.array([[50, 4], [50, 6]]), 11)
    []
    """
    starts = [0]
    for stop in range(1, len(counts) + 1):
        sums = counts[starts[-1] : stop].sum(axis=0)
        if sums.any() and np.all(sums >= least):
            starts.append(stop)
    return [slice(start, len(counts) if stop == starts[-1] else stop) for start, stop in pairwise(starts)]
