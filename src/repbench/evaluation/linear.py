"""Ridge and logistic regression with scikit-learn's objectives, for a whole grid of penalties at once.

Both turn the features to their principal axes. There every ridge penalty is a division, and the logistic fits of
all outcomes share one preconditioner and each pass over the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ROWS_PER_CHUNK = 4096
MOST_ITERATIONS, REMEMBERED_STEPS, MOST_HALVINGS = 2000, 10, 40
# A fit ends when a Newton step would gain about this much in the summed log-likelihood.
TOLERANCE = 1e-7


class Line(NamedTuple):
    """It applies to a state as it is stored."""

    penalty: float
    weights: Array
    intercept: float
    converged: bool = True


@dataclass(frozen=True)
class Features:
    """States that are standardized a chunk at a time, so that they are never all in memory in float64."""

    states: Array
    spread: Array

    @classmethod
    def standardized_on(cls, states: Array, rows: Array) -> Self:
        plain = cls(states, np.ones(states.shape[1]))
        squares = (np.square(chunk).sum(axis=0) for _, chunk in plain.chunks(rows, plain.mean(rows)))
        spread = np.sqrt(sum(squares, np.zeros(states.shape[1])) / max(1, len(rows)))
        return cls(states, np.where(spread < 1e-12, 1, spread))

    def mean(self, rows: Array) -> Array:
        sums = (self.states[rows[part]].sum(axis=0, dtype=np.float64) for part in _parts(rows))
        return sum(sums, np.zeros(self.states.shape[1])) / max(1, len(rows))

    def chunks(self, rows: Array, mean: Array) -> Iterator[tuple[slice, Array]]:
        for part in _parts(rows):
            chunk = self.states[rows[part]] - mean
            chunk /= self.spread
            yield part, chunk

    def axes(self, rows: Array, mean: Array) -> tuple[Array, Array]:
        """The sums of squares along the principal axes of these rows, and those axes as columns."""
        if len(rows) < len(mean):
            centred = np.vstack([chunk for _, chunk in self.chunks(rows, mean)])
            squares, mixes = np.linalg.eigh(centred @ centred.T)
            kept = squares > 1e-12 * squares[-1]
            return squares[kept], centred.T @ mixes[:, kept] / np.sqrt(squares[kept])
        squares, axes = np.linalg.eigh(sum(chunk.T @ chunk for _, chunk in self.chunks(rows, mean)))
        kept = squares > 1e-14 * squares[-1]
        return squares[kept], axes[:, kept]

    def scores(self, lines: Sequence[Line], rows: Array) -> Array:
        """A row for each line."""
        weights, scores = np.array([line.weights for line in lines]), np.empty((len(lines), len(rows)))
        for part in _parts(rows):
            scores[:, part] = weights @ self.states[rows[part]].astype(np.float64).T
        return scores + np.array([[line.intercept] for line in lines])

    def line(self, penalty: float, weights: Array, at_mean: float, mean: Array, converged: bool = True) -> Line:
        return Line(penalty, weights / self.spread, float(at_mean - weights @ (mean / self.spread)), converged)


def _parts(rows: Array) -> Iterator[slice]:
    return (slice(start, start + ROWS_PER_CHUNK) for start in range(0, len(rows), ROWS_PER_CHUNK))


def ridge_lines(features: Features, rows: Array, labels: Array, alphas: Sequence[float]) -> list[Line]:
    mean, centred = features.mean(rows), labels - labels.mean()
    squares, axes = features.axes(rows, mean)
    along = sum(centred[part] @ chunk for part, chunk in features.chunks(rows, mean)) @ axes
    return [features.line(alpha, axes @ (along / (squares + alpha)), labels.mean(), mean) for alpha in alphas]


def logistic_lines(features: Features, rows: Array, labels: Array, grid: Sequence[float]) -> list[list[Line]]:
    """For each row of `labels`, a line for each C in rising order. NaN is no label, and both classes must occur."""
    mean = features.mean(rows)
    squares, axes = features.axes(rows, mean)
    turned = np.ones((len(rows), len(squares) + 1), dtype=np.float32)
    for part, chunk in features.chunks(rows, mean):
        turned[part, :-1] = chunk @ axes
    fits = _Logistic(turned, np.append(squares / len(rows), 1), labels)
    lines: list[list[Line]] = [[] for _ in labels]
    for c in sorted(grid):
        converged = fits.solve(np.append(np.full(len(squares), 1 / c), 0))
        for own, weights, done in zip(lines, fits.weights, converged, strict=True):
            own.append(features.line(c, axes @ weights[:-1], weights[-1], mean, bool(done)))
    return lines


class _Logistic:
    """L-BFGS for several outcomes side by side, a row each. Each penalty starts from the weights of the one before."""

    def __init__(self, features: Array, variances: Array, labels: Array) -> None:
        self.features, self.variances = features, variances
        self.is_labelled, self.signs = ~np.isnan(labels), 1 - 2 * np.nan_to_num(labels)
        prevalence = np.nanmean(labels, axis=1)
        self.weights = np.zeros((len(labels), len(variances)))
        self.weights[:, -1] = np.log(prevalence / (1 - prevalence))
        # The log-odds of the wrong class.
        self.against = self.signs * self.weights[:, -1:]

    def solve(self, penalty: Array) -> Array:
        """Whether each outcome converged."""
        own = np.arange(len(self.weights))
        losses = self._losses(own, self.against)
        history: list[tuple[Array, Array]] = []
        step = before = np.zeros_like(self.weights)
        for iteration in range(MOST_ITERATIONS):
            wrong = -np.expm1(-losses)
            gradient = (wrong * self.signs[own]).astype(np.float32) @ self.features + penalty * self.weights[own]
            scales = 1 / (self.variances * _dots(wrong, 1 - wrong) + penalty + 1e-12)
            history = [*history, (step, gradient - before)][-REMEMBERED_STEPS:] if iteration else []
            if not (going := _dots(gradient, scales * gradient)[:, 0] > TOLERANCE).all():
                own, losses, gradient, scales = own[going], losses[going], gradient[going], scales[going]
                history = [(moved[going], changed[going]) for moved, changed in history]
            if not len(own):
                break
            step, losses = self._move(own, _direction(gradient, scales, history), gradient, losses, penalty)
            before = gradient
        return ~np.isin(np.arange(len(self.weights)), own)

    def _losses(self, own: Array, against: Array) -> Array:
        return (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))) * self.is_labelled[own]

    def _move(self, own: Array, step: Array, gradient: Array, losses: Array, penalty: Array) -> tuple[Array, Array]:
        """Halve each outcome's step until its objective falls by enough."""
        shift, weights = (step.astype(np.float32) @ self.features.T) * self.signs[own], self.weights[own]
        for _ in range(MOST_HALVINGS):
            after = self._losses(own, self.against[own] + shift)
            rise = (after - losses).sum(axis=1, keepdims=True) + _dots(penalty * step, weights + step / 2)
            if not (too_far := (rise > 1e-4 * _dots(gradient, step))[:, 0]).any():
                break
            step[too_far] /= 2
            shift[too_far] /= 2
        self.weights[own] += step
        self.against[own] += shift
        return step, after


def _direction(gradient: Array, scales: Array, history: Sequence[tuple[Array, Array]]) -> Array:
    """The two loops of L-BFGS, around the diagonal `scales`."""
    curvatures = [np.maximum(_dots(moved, changed), 1e-30) for moved, changed in history]
    direction, shares = -gradient, []
    for (moved, changed), curvature in zip(reversed(history), reversed(curvatures), strict=True):
        shares.append(_dots(moved, direction) / curvature)
        direction = direction - shares[-1] * changed
    direction = direction * scales
    if history:
        changed = history[-1][1]
        direction *= curvatures[-1] / np.maximum(_dots(changed, scales * changed), 1e-30)
    for (moved, changed), curvature, share in zip(history, curvatures, reversed(shares), strict=True):
        direction += (share - _dots(changed, direction) / curvature) * moved
    return direction


def _dots(one: Array, other: Array) -> Array:
    return np.vecdot(one, other)[:, None]
