"""Linear probes on frozen hidden states: fitted on train, tuned on tuning, and applied once to held_out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit, logit

from repbench.config.settings import Probes
from repbench.evaluation.linear import MAX_ITERATIONS, Features, LinearModel, fit_logistic, fit_ridge
from repbench.evaluation.prediction import (
    Array,
    Fit,
    Labelled,
    as_prediction,
    feature_rows,
    headline_score,
    predict_outcomes,
    why_unusable,
)
from repbench.evaluation.ranks import Link, normal_scores
from repbench.io.schemas import WEIGHTS

# Limits on the standard deviation of recalibrated scores, in log-odds or in standard deviations of the label. The lower
# keeps their order when a probe is useless. The upper keeps probabilities from rounding to 1, which would tie them.
MIN_SPREAD, MAX_SPREAD = 0.01, 4.0


@dataclass(frozen=True)
class Probed:
    predictions: pl.DataFrame
    probes: pl.DataFrame
    weights: pl.DataFrame


def probe_outcomes(
    hidden: pl.DataFrame,
    samples: pl.DataFrame,
    labels: pl.DataFrame,
    tasks: Mapping[str, str],
    settings: Probes,
    why_unlabelled: Mapping[str, str] | None = None,
) -> Probed:
    """Probe the `hidden` states for each outcome of `tasks`, which says whether it is binary or a regression."""
    rows = feature_rows(hidden["sample_id"], samples)
    training = rows.filter(split="train").select("sample_id", "row")
    features = Features.standardized_on(hidden["state"].to_numpy(), training["row"].to_numpy())
    binary = labels.filter(pl.col("outcome").is_in([name for name, task in tasks.items() if task == "binary"]))
    all_c = {*settings.logistic_c, settings.default_c}
    logistic = _logistic_by_outcome(features, training.join(binary, on="sample_id"), all_c)
    chosen: list[tuple[Any, ...]] = []

    def fit(outcome: str, train: Labelled, tuning: Labelled) -> Fit:
        link = None
        if is_binary := tasks[outcome] == "binary":
            models, grid, default = logistic[outcome], settings.logistic_c, settings.default_c
        else:
            grid, default = settings.ridge_alpha, settings.default_alpha
            link = Link.from_labels(train.labels) if settings.ridge_labels == "ranks" else None
            scale = normal_scores(train.labels)
            targets = np.interp(train.labels, *scale) if link else train.labels
            models = fit_ridge(features, train.rows, targets, sorted({*grid, default}))
        model, score, notes = _choose_penalty(features, models, grid, default, tuning, is_binary)
        recalibrates = settings.recalibrate and not why_unusable(tuning.labels, is_binary)
        # A model of normal scores is always rescaled, so that its weights predict the label even without the link.
        if recalibrates or link:
            split = tuning if recalibrates else train
            fitted = features.scores([model], split.rows)[0]
            slope, shift = recalibration(fitted, split.labels, is_binary)
            model = model._replace(weights=slope * model.weights, intercept=slope * model.intercept + shift)
            link = link and calibrated_link(link, slope * fitted + shift, np.interp(split.labels, *scale))
        knots = [each.tolist() for each in link] if link else [None, None]
        chosen.append((outcome, tasks[outcome], model.intercept, model.weights.tolist(), *knots))

        def scores(indices: Array) -> Array:
            linear = features.scores([model], indices)[0]
            return link(linear) if link else linear

        return Fit(scores, model.penalty, score, notes)

    predicted = predict_outcomes(rows, labels, tasks, fit, why_unlabelled)
    return Probed(*predicted, pl.DataFrame(chosen, schema=WEIGHTS, orient="row"))


def apply_probes(weights: pl.DataFrame, hidden: pl.DataFrame) -> pl.DataFrame:
    """Predict with stored probes: each row of `hidden` for each outcome, with a `prediction` for its `state`."""
    states, keys = hidden["state"].to_numpy().astype(np.float64), hidden.drop("state")
    parts = [keys.clear().with_columns(outcome=pl.lit(""), prediction=pl.lit(0, pl.Float64))]
    for probe in weights.to_dicts():
        scores = states @ probe["weights"] + probe["intercept"]
        # The first format has no link.
        if probe.get("link_scores"):
            scores = Link(np.array(probe["link_scores"]), np.array(probe["link_values"]))(scores)
        parts.append(
            keys.with_columns(outcome=pl.lit(probe["outcome"]), prediction=as_prediction(scores, probe["task"]))
        )
    return pl.concat(parts)


def calibrated_link(link: Link, predictions: Array, normal_labels: Array) -> Link:
    """The link from linear predictions to the mean label, given how far the labels' normal scores lie from them."""
    slope, shift = recalibration(predictions, normal_labels, is_binary=False)
    means = link.smeared(float(np.std(normal_labels - slope * predictions)))
    return means._replace(scores=(means.scores - shift) / slope)


def _logistic_by_outcome(features: Features, labelled: pl.DataFrame, grid: set[float]) -> dict[str, list[LinearModel]]:
    """Fit all binary outcomes that have both classes at once, under every C."""
    labelled = labelled.filter(pl.col("value").n_unique().over("outcome") > 1)
    if labelled.is_empty():
        return {}
    outcomes = labelled["outcome"].unique().sort()
    rows, columns = np.unique(labelled["row"].to_numpy(), return_inverse=True)
    matrix = np.full((len(outcomes), len(rows)), np.nan)
    matrix[outcomes.search_sorted(labelled["outcome"]).to_numpy(), columns] = labelled["value"].to_numpy()
    return dict(zip(outcomes, fit_logistic(features, rows, matrix, sorted(grid)), strict=True))


def _choose_penalty(
    features: Features,
    models: Sequence[LinearModel],
    grid: Sequence[float],
    default: float,
    tuning: Labelled,
    is_binary: bool,
) -> tuple[LinearModel, float | None, list[str]]:
    """The model with the best tuning score, that score, and any notes for the results."""
    score, notes = None, []
    if reason := why_unusable(tuning.labels, is_binary):
        model = next(model for model in models if model.penalty == default)
        notes.append(f"default penalty: the tuning split has {reason}")
    else:
        models = [model for model in models if model.penalty in grid]
        scores = (headline_score(tuning.labels, row, is_binary) for row in features.scores(models, tuning.rows))
        # A small tuning split gives many ties. The penalty nearest the default wins those.
        score, model = max(
            zip(scores, models, strict=True),
            key=lambda pair: (round(pair[0], 12), -abs(math.log(pair[1].penalty / default))),
        )
    if not model.converged:
        notes.append(f"the probe had not converged after {MAX_ITERATIONS} iterations")
    return model, score, notes


def recalibration(scores: Array, labels: Array, is_binary: bool) -> tuple[float, float]:
    """The positive slope and the intercept that fit the scores to the labels, by Platt's method or least squares.

    A probe needs them because its penalty is chosen by rank, which leaves the scale of its scores arbitrary.
    """
    centre, spread = scores.mean(), scores.std()
    if not spread > 0:
        return 1.0, 0.0
    standard = (scores - centre) / spread
    slope, intercept = (_platt if is_binary else _least_squares)(standard, labels)
    return float(slope / spread), float(intercept - slope * centre / spread)


def _least_squares(standard: Array, labels: Array) -> tuple[float, float]:
    return max((standard * labels).mean(), MIN_SPREAD * labels.std()), labels.mean()


def _platt(standard: Array, labels: Array) -> tuple[float, float]:
    """Platt scaling. Its targets lie a little inside 0 and 1, so that a few cases can't make the probe certain."""
    positives, negatives = labels.sum(), (1 - labels).sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss_and_gradient(params: Array) -> tuple[float, Array]:
        logits = params[0] * standard + params[1]
        errors = expit(logits) - targets
        loss = (np.logaddexp(0, logits) - targets * logits).mean()
        return loss, np.array([(errors * standard).mean(), errors.mean()])

    start, bounds = [1.0, logit(targets.mean())], [(MIN_SPREAD, MAX_SPREAD), (None, None)]
    slope, intercept = minimize(loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-12).x
    return slope, intercept
