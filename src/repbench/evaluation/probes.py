"""Linear probes on frozen hidden states: fitted on train, tuned on tuning, and applied once to held_out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from repbench.config.settings import Probes
from repbench.evaluation.linear import MOST_ITERATIONS, Features, Line, logistic_lines, ridge_lines
from repbench.evaluation.prediction import (
    Fit,
    Sample,
    as_prediction,
    flaw_of,
    headline_score,
    numbered,
    predict_outcomes,
)
from repbench.evaluation.recalibration import recalibration
from repbench.io.schemas import WEIGHTS


@dataclass(frozen=True)
class Probed:
    predictions: pl.DataFrame
    probes: pl.DataFrame
    weights: pl.DataFrame


def probe_outcomes(
    hidden: pl.DataFrame,
    admissions: pl.DataFrame,
    labels: pl.DataFrame,
    tasks: Mapping[str, str],
    settings: Probes,
    why_unlabelled: Mapping[str, str] | None = None,
) -> Probed:
    """`tasks` says of each outcome whether it is binary or a regression."""
    rows = numbered(hidden["admission_id"], admissions)
    training = rows.filter(split="train").select("admission_id", "row")
    features = Features.standardized_on(hidden["state"].to_numpy(), training["row"].to_numpy())
    binary = labels.filter(pl.col("outcome").is_in([name for name, task in tasks.items() if task == "binary"]))
    logistic = _logistic(features, training.join(binary, on="admission_id"), {*settings.logistic_c, settings.default_c})
    chosen: dict[str, Line] = {}

    def fit(outcome: str, train: Sample, tuning: Sample) -> Fit:
        if is_binary := tasks[outcome] == "binary":
            lines, grid, default = logistic[outcome], settings.logistic_c, settings.default_c
        else:
            grid, default = settings.ridge_alpha, settings.default_alpha
            lines = ridge_lines(features, *train, sorted({*grid, default}))
        line, score, notes = _choose(features, lines, grid, default, tuning, is_binary)
        if settings.recalibrate and not flaw_of(tuning.labels, is_binary):
            slope, shift = recalibration(features.scores([line], tuning.rows)[0], tuning.labels, is_binary)
            line = line._replace(weights=slope * line.weights, intercept=slope * line.intercept + shift)
        chosen[outcome] = line
        return Fit(lambda own: features.scores([line], own)[0], line.penalty, score, notes)

    predicted = predict_outcomes(rows, labels, tasks, fit, why_unlabelled)
    weights = [(outcome, tasks[outcome], line.intercept, line.weights.tolist()) for outcome, line in chosen.items()]
    return Probed(*predicted, pl.DataFrame(weights, schema=WEIGHTS, orient="row"))


def apply_probes(weights: pl.DataFrame, hidden: pl.DataFrame) -> pl.DataFrame:
    """Each row of `hidden` for each outcome, with a `prediction` in place of its `state`."""
    states, identity = hidden["state"].to_numpy().astype(np.float64), hidden.drop("state")
    none = identity.clear().with_columns(outcome=pl.lit(""), prediction=pl.lit(0, pl.Float64))
    parts = (
        identity.with_columns(outcome=pl.lit(outcome), prediction=as_prediction(states @ own + intercept, task))
        for outcome, task, intercept, own in weights.rows()
    )
    return pl.concat([none, *parts])


def _logistic(features: Features, labelled: pl.DataFrame, grid: set[float]) -> dict[str, list[Line]]:
    labelled = labelled.filter(pl.col("value").n_unique().over("outcome") > 1)
    if labelled.is_empty():
        return {}
    outcomes = labelled["outcome"].unique().sort()
    rows, columns = np.unique(labelled["row"].to_numpy(), return_inverse=True)
    matrix = np.full((len(outcomes), len(rows)), np.nan)
    matrix[outcomes.search_sorted(labelled["outcome"]).to_numpy(), columns] = labelled["value"].to_numpy()
    return dict(zip(outcomes, logistic_lines(features, rows, matrix, sorted(grid)), strict=True))


def _choose(
    features: Features, lines: Sequence[Line], grid: Sequence[float], default: float, tuning: Sample, is_binary: bool
) -> tuple[Line, float | None, list[str]]:
    """The line, its tuning score, and anything that a reader should know of it."""
    score, notes = None, []
    if flaw := flaw_of(tuning.labels, is_binary):
        line = next(line for line in lines if line.penalty == default)
        notes.append(f"default penalty: the tuning split has {flaw}")
    else:
        lines = [line for line in lines if line.penalty in grid]
        scores = (headline_score(tuning.labels, own, is_binary) for own in features.scores(lines, tuning.rows))
        # A small tuning split gives many ties. The penalty nearest the default takes them.
        score, line = max(
            zip(scores, lines, strict=True),
            key=lambda pair: (round(pair[0], 12), -abs(math.log(pair[1].penalty / default))),
        )
    if not line.converged:
        notes.append(f"the probe had not converged after {MOST_ITERATIONS} iterations")
    return line, score, notes
