"""Ridge and logistic regression with scikit-learn's objectives, for a whole grid of penalties at once.

Both rotate the features onto their principal axes. There every ridge penalty is a division, and the logistic fits of
all outcomes share one preconditioner and each pass over the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from repbench.evaluation.prediction import Array

ROWS_PER_CHUNK = 4096
MAX_ITERATIONS, HISTORY_SIZE, MAX_HALVINGS = 2000, 10, 40
# A fit ends when a Newton step would gain about this much in the summed log-likelihood.
TOLERANCE = 1e-7


class LinearModel(NamedTuple):
    """A fitted model. The standardization is folded into its weights, so it applies to stored states."""

    penalty: float
    weights: Array
    intercept: float
    converged: bool = True


@dataclass(frozen=True)
class Features:
    """States that are standardized a chunk at a time, so that they are never all in memory in float64."""

    states: Array
    std: Array

    @classmethod
    def standardized_on(cls, states: Array, rows: Array) -> Self:
        unscaled = cls(states, np.ones(states.shape[1]))
        squares = (np.square(chunk).sum(axis=0) for _, chunk in unscaled.chunks(rows, unscaled.mean(rows)))
        std = np.sqrt(sum(squares, np.zeros(states.shape[1])) / max(1, len(rows)))
        return cls(states, np.where(std < 1e-12, 1, std))

    def mean(self, rows: Array) -> Array:
        sums = (self.states[rows[part]].sum(axis=0, dtype=np.float64) for part in _slices(rows))
        return sum(sums, np.zeros(self.states.shape[1])) / max(1, len(rows))

    def chunks(self, rows: Array, mean: Array) -> Iterator[tuple[slice, Array]]:
        for part in _slices(rows):
            chunk = self.states[rows[part]] - mean
            chunk /= self.std
            yield part, chunk

    def axes(self, rows: Array, mean: Array) -> tuple[Array, Array]:
        """The sums of squares along the principal axes of these rows, and those axes as columns."""
        if len(rows) < len(mean):
            centred = np.vstack([chunk for _, chunk in self.chunks(rows, mean)])
            squares, vectors = np.linalg.eigh(centred @ centred.T)
            kept = squares > 1e-12 * squares[-1]
            return squares[kept], centred.T @ vectors[:, kept] / np.sqrt(squares[kept])
        squares, axes = np.linalg.eigh(sum(chunk.T @ chunk for _, chunk in self.chunks(rows, mean)))
        kept = squares > 1e-14 * squares[-1]
        return squares[kept], axes[:, kept]

    def scores(self, models: Sequence[LinearModel], rows: Array) -> Array:
        """The scores of these rows, with one row of the result for each model."""
        weights, scores = np.array([model.weights for model in models]), np.empty((len(models), len(rows)))
        for part in _slices(rows):
            scores[:, part] = weights @ self.states[rows[part]].astype(np.float64).T
        return scores + np.array([[model.intercept] for model in models])

    def model(
        self, penalty: float, weights: Array, intercept: float, mean: Array, converged: bool = True
    ) -> LinearModel:
        """The model for stored states, from the weights and the intercept for standardized ones."""
        return LinearModel(penalty, weights / self.std, float(intercept - weights @ (mean / self.std)), converged)


def _slices(rows: Array) -> Iterator[slice]:
    return (slice(start, start + ROWS_PER_CHUNK) for start in range(0, len(rows), ROWS_PER_CHUNK))


def fit_ridge(features: Features, rows: Array, labels: Array, alphas: Sequence[float]) -> list[LinearModel]:
    """A ridge regression for each alpha."""
    mean, centred = features.mean(rows), labels - labels.mean()
    squares, axes = features.axes(rows, mean)
    projected = sum(centred[part] @ chunk for part, chunk in features.chunks(rows, mean)) @ axes
    return [features.model(alpha, axes @ (projected / (squares + alpha)), labels.mean(), mean) for alpha in alphas]


def fit_logistic(features: Features, rows: Array, labels: Array, grid: Sequence[float]) -> list[list[LinearModel]]:
    """For each row of `labels`, a model for each C in rising order. NaN is no label, and both classes must occur."""
    mean = features.mean(rows)
    squares, axes = features.axes(rows, mean)
    rotated = np.ones((len(rows), len(squares) + 1), dtype=np.float32)
    for part, chunk in features.chunks(rows, mean):
        rotated[part, :-1] = chunk @ axes
    fits = _Logistic(rotated, np.append(squares / len(rows), 1), labels)
    models: list[list[LinearModel]] = [[] for _ in labels]
    for c in sorted(grid):
        converged = fits.solve(np.append(np.full(len(squares), 1 / c), 0))
        for of_outcome, weights, done in zip(models, fits.weights, converged, strict=True):
            of_outcome.append(features.model(c, axes @ weights[:-1], weights[-1], mean, bool(done)))
    return models


class _Logistic:
    """L-BFGS for several outcomes side by side, a row each. Each penalty starts from the weights of the one before."""

    def __init__(self, features: Array, variances: Array, labels: Array) -> None:
        self.features, self.variances = features, variances
        self.is_labelled, self.signs = ~np.isnan(labels), 1 - 2 * np.nan_to_num(labels)
        prevalence = np.nanmean(labels, axis=1)
        self.weights = np.zeros((len(labels), len(variances)))
        self.weights[:, -1] = np.log(prevalence / (1 - prevalence))
        self.wrong_logits = self.signs * self.weights[:, -1:]

    def solve(self, penalty: Array) -> Array:
        """Minimize under this penalty on each weight, and return whether each outcome converged."""
        active = np.arange(len(self.weights))
        losses = self._losses(active, self.wrong_logits)
        history: list[tuple[Array, Array]] = []
        step = last_gradient = np.zeros_like(self.weights)
        for iteration in range(MAX_ITERATIONS):
            p_wrong = -np.expm1(-losses)
            residuals = (p_wrong * self.signs[active]).astype(np.float32)
            gradient = residuals @ self.features + penalty * self.weights[active]
            scales = 1 / (self.variances * _dots(p_wrong, 1 - p_wrong) + penalty + 1e-12)
            history = [*history, (step, gradient - last_gradient)][-HISTORY_SIZE:] if iteration else []
            if not (is_active := _dots(gradient, scales * gradient)[:, 0] > TOLERANCE).all():
                active, losses, gradient, scales = (each[is_active] for each in (active, losses, gradient, scales))
                history = [(s[is_active], y[is_active]) for s, y in history]
            if not len(active):
                break
            step, losses = self._line_search(active, _direction(gradient, scales, history), gradient, losses, penalty)
            last_gradient = gradient
        return ~np.isin(np.arange(len(self.weights)), active)

    def _losses(self, active: Array, wrong_logits: Array) -> Array:
        return (np.maximum(wrong_logits, 0) + np.log1p(np.exp(-np.abs(wrong_logits)))) * self.is_labelled[active]

    def _line_search(
        self, active: Array, step: Array, gradient: Array, losses: Array, penalty: Array
    ) -> tuple[Array, Array]:
        """Take a step with a backtracking line search, and return the step taken and the new losses."""
        shift, weights = (step.astype(np.float32) @ self.features.T) * self.signs[active], self.weights[active]
        for _ in range(MAX_HALVINGS):
            after = self._losses(active, self.wrong_logits[active] + shift)
            rise = (after - losses).sum(axis=1, keepdims=True) + _dots(penalty * step, weights + step / 2)
            if not (too_far := (rise > 1e-4 * _dots(gradient, step))[:, 0]).any():
                break
            step[too_far] /= 2
            shift[too_far] /= 2
        self.weights[active] += step
        self.wrong_logits[active] += shift
        return step, after


def _direction(gradient: Array, scales: Array, history: Sequence[tuple[Array, Array]]) -> Array:
    """The two-loop recursion of L-BFGS, with `scales` as the first guess at the inverse Hessian's diagonal."""
    # As in Nocedal and Wright, s is a past step and y the change in the gradient that it made.
    curvatures = [np.maximum(_dots(s, y), 1e-30) for s, y in history]
    direction, alphas = -gradient, []
    for (s, y), curvature in zip(reversed(history), reversed(curvatures), strict=True):
        alphas.append(_dots(s, direction) / curvature)
        direction = direction - alphas[-1] * y
    direction = direction * scales
    if history:
        y = history[-1][1]
        direction *= curvatures[-1] / np.maximum(_dots(y, scales * y), 1e-30)
    for (s, y), curvature, alpha in zip(history, curvatures, reversed(alphas), strict=True):
        direction += (alpha - _dots(y, direction) / curvature) * s
    return direction


def _dots(one: Array, other: Array) -> Array:
    return np.vecdot(one, other)[:, None]
