"""Intervals and paired tests for a binary outcome and a regression, against a loop over scikit-learn and SciPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import rankdata, spearmanr
from sklearn import metrics

from benchmarks.inputs import Inputs
from benchmarks.measure import Measured, require_agreement, seconds, timed
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.resampling import Resampler, draw_resamples
from repbench.io.memory import peak_mb

Array = NDArray[Any]

ROWS, ARMS, PREVALENCE = 63_750, 12, 0.1
SETTINGS = Statistics(resamples=2000, seed=123, confidence=0.95)
LOOPED_RESAMPLES = 10
TASKS = {"binary": "binary", "regression": "regression"}
BY_RANK = ("auroc", "auprc", "spearman")


def calibration_error(labels: Array, predictions: Array) -> float:
    bins = np.digitize(predictions, np.linspace(0, 1, 16)[1:-1], right=True)
    return float(np.abs(np.bincount(bins, labels - predictions)).sum() / len(labels))


METRICS: dict[str, dict[str, Callable[[Array, Array], float]]] = {
    "binary": {
        "auroc": metrics.roc_auc_score,
        "auprc": metrics.average_precision_score,
        "brier": metrics.brier_score_loss,
        "ece": calibration_error,
    },
    "regression": {
        "spearman": lambda labels, predictions: spearmanr(labels, predictions).statistic,
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
    },
}


def outcome(task: str) -> tuple[Array, Array]:
    """Labels, and a row of predictions for each arm. The regression's labels have two decimals, as a lab's do."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=ROWS)
    scores = truth + rng.normal(size=(ARMS, ROWS))
    if task == "binary":
        return (truth > np.quantile(truth, 1 - PREVALENCE)).astype(np.float64), expit(scores - 3)
    return truth.round(2), scores / 2


def as_results(outcomes: dict[str, tuple[Array, Array]], arm: int) -> ArmResults:
    predictions = (
        pl.DataFrame(
            {
                "subject_id": np.arange(ROWS),
                "admission_id": np.arange(ROWS),
                "outcome": task,
                "label": labels,
                "prediction": scores[arm],
            }
        )
        for task, (labels, scores) in outcomes.items()
    )
    return ArmResults(pl.concat(predictions), pl.DataFrame({"outcome": list(TASKS), "n_held_out": ROWS, "note": None}))


def looped(task: str, labels: Array, scores: Array, draws: Array, swaps: Array) -> tuple[list[Any], list[Any]]:
    """By arm and metric: its value in each resample, and its lead over the first arm under each swap."""
    samples, ranks = [np.repeat(np.arange(ROWS), draw) for draw in draws], rankdata(scores, axis=1)
    resampled = [
        {name: [metric(labels[rows], predictions[rows]) for rows in samples] for name, metric in METRICS[task].items()}
        for predictions in scores
    ]
    leads = [
        {
            name: [
                metric(labels, np.where(swap, given[0], given[arm]))
                - metric(labels, np.where(swap, given[arm], given[0]))
                for swap in swaps
            ]
            for name, metric in METRICS[task].items()
            for given in [ranks if name in BY_RANK else scores]
        }
        for arm in range(1, ARMS)
    ]
    return resampled, leads


def run(_: Inputs) -> list[Measured]:
    outcomes, units = {task: outcome(task) for task in TASKS}, np.arange(ROWS)
    arms = {str(arm): as_results(outcomes, arm) for arm in range(ARMS)}

    def evaluate(settings: Statistics) -> None:
        evaluate_experiment("benchmark", 0, arms, "0", TASKS, Resampler(units, settings), "admission_id")

    # Numba compiles once for an installation, and that is not timed.
    few = SETTINGS.model_copy(update={"resamples": LOOPED_RESAMPLES})
    evaluate(few)
    ours, memory = seconds(partial(evaluate, SETTINGS)), peak_mb()
    resampler, baseline, differences = Resampler(units, few), 0.0, []
    for task, (labels, scores) in outcomes.items():
        draws, swaps = (each[1:] for each in draw_resamples(ROWS, few))
        looped_seconds, (resampled, leads) = timed(partial(looped, task, labels, scores, draws, swaps))
        baseline += looped_seconds * SETTINGS.resamples / LOOPED_RESAMPLES
        for predictions, expected in zip(scores, resampled, strict=True):
            found = resampler.estimates(task, labels, predictions, units)
            differences += [found[name].resampled - expected[name] for name in expected]
        for predictions, expected in zip(scores[1:], leads, strict=True):
            swapped = resampler.swapped(task, labels, predictions, scores[0], units)
            differences += [np.subtract(*swapped[name])[1:] - expected[name] for name in expected]
    require_agreement("The largest difference in a resample or a swap", np.abs(differences).max(), 1e-9)
    return [Measured("resampling", ours, baseline, memory)]
