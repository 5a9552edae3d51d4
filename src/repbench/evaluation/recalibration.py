"""Rescale a probe's scores on the tuning split. Its penalty was chosen by rank, which leaves their scale arbitrary."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

Array = NDArray[Any]

# Limits on the spread of the new scores, in log-odds or in standard deviations of the label. The lower keeps the map
# strictly increasing when a probe is useless. The upper keeps probabilities from rounding to 1, which would tie them.
LEAST_SPREAD, MOST_SPREAD = 0.01, 4.0


def recalibration(scores: Array, labels: Array, is_binary: bool) -> tuple[float, float]:
    """The positive slope and the intercept that fit the labels best: by Platt's method, or by least squares."""
    centre, spread = scores.mean(), scores.std()
    if not spread > 0:
        return 1.0, 0.0
    standard = (scores - centre) / spread
    slope, intercept = (_platt if is_binary else _least_squares)(standard, labels)
    return float(slope / spread), float(intercept - slope * centre / spread)


def _least_squares(standard: Array, labels: Array) -> tuple[float, float]:
    return max((standard * labels).mean(), LEAST_SPREAD * labels.std()), labels.mean()


def _platt(standard: Array, labels: Array) -> tuple[float, float]:
    """Platt's targets lie a little inside 0 and 1, so that a few cases can't make the probe certain."""
    positives, negatives = labels.sum(), (1 - labels).sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss_and_gradient(line: Array) -> tuple[float, Array]:
        logits = line[0] * standard + line[1]
        errors = expit(logits) - targets
        return (np.logaddexp(0, logits) - targets * logits).mean(), np.array(
            [(errors * standard).mean(), errors.mean()]
        )

    start, bounds = [1.0, logit(targets.mean())], [(LEAST_SPREAD, MOST_SPREAD), (None, None)]
    slope, intercept = minimize(loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-12).x
    return slope, intercept
