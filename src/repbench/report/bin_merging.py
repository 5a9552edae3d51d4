"""Merge neighbouring bins of a figure until none stands for a handful of patients."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def count_patients(patients: Array) -> int:
    return len(np.unique(patients))


def merged_bins(bins: Array, patients: Array, least: int, *groups: Array) -> list[slice]:
    """Runs of bins that each hold `least` patients or more. What is left at the end joins the last run.

    Each row has a bin, numbered from 0, and a patient. `groups` are masks of rows, each of which must have that many.

    >>> bins = np.array([0, 0, 0, 1, 2, 2, 3])
    >>> [(run.start, run.stop) for run in merged_bins(bins, np.array([7, 7, 7, 8, 8, 9, 9]), 2)]
    [(0, 2), (2, 4)]
    >>> merged_bins(bins, np.arange(7), 2, bins == 3, bins != 3)
    []
    """
    starts, end = [0], int(bins.max(initial=-1)) + 1
    for stop in range(1, end + 1):
        inside = in_run(bins, slice(starts[-1], stop))
        if inside.any() and all(count_patients(patients[inside & own]) >= least for own in groups or [inside]):
            starts.append(stop)
    return [slice(start, end if stop == starts[-1] else stop) for start, stop in pairwise(starts)]


def in_run(bins: Array, run: slice) -> Array:
    return np.asarray((bins >= run.start) & (bins < run.stop))
