"""Fit a regression to its labels' ranks, and take its scores back to their unit.

Regressions are judged by Spearman correlation. Fitted to raw labels, one would chase a few very high troponins.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from repbench.evaluation.prediction import Array

# A knot is the mean of this many labels or more, so none is one patient's value.
LABELS_PER_KNOT, MAX_KNOTS = 20, 100


def normal_scores(numbers: Array) -> tuple[Array, Array]:
    """The distinct numbers, and the normal quantiles of their ranks."""
    values, counts = np.unique(numbers, return_counts=True)
    return values, special.ndtri((counts.cumsum() - counts / 2) / len(numbers))


class Link(NamedTuple):
    """A rising line through knots, which goes straight on past the outer ones. It changes no rank.

    >>> Link(np.array([0, 1, 2]), np.array([0, 1, 11]))(np.array([-1, 1.5, 3])).tolist()
    [-1.0, 6.0, 21.0]
    """

    scores: Array
    values: Array

    @classmethod
    def from_labels(cls, labels: Array) -> Self | None:
        """From the labels' normal scores to the labels. None if they are too few, or too alike, for two knots."""
        groups = np.array_split(np.sort(labels), np.clip(len(labels) // LABELS_PER_KNOT, 1, MAX_KNOTS))
        scale = normal_scores(labels)
        # Groups of one repeated label give one knot. Their means would differ by rounding.
        knots = {(group[0], group[-1]): (np.interp(group, *scale).mean(), group.mean()) for group in groups}
        return cls(*np.array(list(knots.values())).T) if len(knots) > 1 else None

    def smeared(self, error: float) -> Self:
        """The mean value under a normal error in the score (Duan's smearing). The line itself gives the median."""
        errors = error * special.ndtri((np.arange(100) + 0.5) / 100)
        return self._replace(values=self(self.scores[:, None] + errors).mean(axis=1))

    def __call__(self, scores: Array) -> Array:
        left = np.clip(np.searchsorted(self.scores, scores) - 1, 0, len(self.scores) - 2)
        return self.values[left] + (scores - self.scores[left]) * (np.diff(self.values) / np.diff(self.scores))[left]
