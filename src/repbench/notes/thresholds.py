"""The thresholds at which precision, recall and F1 are measured: one for each arm, seed and outcome."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from repbench.io.files import StrPath
from repbench.io.frames import read_table
from repbench.io.schemas import THRESHOLD
from repbench.notes.ragged import Array

THRESHOLDS = {"outcome": pl.String, "threshold": pl.Float64, "tuning_f1": pl.Float64, "note": pl.String}
NOT_TUNED = f"threshold {THRESHOLD}: the tuning split lacks a class"


def best_threshold(labels: Array, predictions: Array) -> tuple[float, float]:
    """The threshold with the best F1, and that F1. Of equally good ones, the highest."""
    values, ranks = np.unique(predictions, return_inverse=True)
    true_positives, predicted_positives = (
        np.bincount(ranks, weights)[::-1].cumsum()[::-1] for weights in (labels, None)
    )
    f1 = 2 * true_positives / (predicted_positives + labels.sum())
    best = np.flatnonzero(f1 == f1.max())[-1]
    below, lowest_positive = values[max(best - 1, 0)], values[best]
    # Any threshold between the two gives this F1. Halfway leaves a margin for new patients on both sides.
    halfway = (below + lowest_positive) / 2
    return float(halfway if halfway > below else lowest_positive), float(f1[best])


def tune_thresholds(tuning: pl.DataFrame, outcomes: Sequence[str]) -> pl.DataFrame:
    """Each outcome's best threshold on the predictions for the tuning split."""
    rows: list[tuple[Any, ...]] = []
    for outcome in outcomes:
        scored = tuning.filter(outcome=outcome)
        if scored["label"].n_unique() == 2:
            rows.append((outcome, *best_threshold(scored["label"].to_numpy(), scored["prediction"].to_numpy()), None))
        else:
            rows.append((outcome, THRESHOLD, None, NOT_TUNED))
    return pl.DataFrame(rows, schema=THRESHOLDS, orient="row")


def read_thresholds(path: StrPath, is_tuned: bool) -> pl.DataFrame:
    """The tuned thresholds, or the fixed one. Training always tunes, so that the choice retrains nothing."""
    tuned = read_table(path, THRESHOLDS)
    if is_tuned:
        return tuned
    return pl.DataFrame([(outcome, THRESHOLD, None, None) for outcome in tuned["outcome"]], THRESHOLDS, orient="row")


def align_thresholds(predictions: pl.DataFrame, thresholds: pl.DataFrame) -> pl.DataFrame:
    """Replace each probability by a score in the same order that reaches THRESHOLD where it reaches its own threshold.

    The metrics of a decision depend on nothing else. So a resample uses the arm's own threshold, and a swap between two
    arms swaps their decisions. Ranks are shifted, since shifting the probabilities would round close ones into ties.
    """
    threshold = pl.col("outcome").replace_strict(thresholds["outcome"], thresholds["threshold"], default=None)
    rank = pl.col("prediction").rank("dense").cast(pl.Float64)
    highest_negative = rank.filter(pl.col("prediction") < threshold).max().fill_null(0)
    return predictions.with_columns((rank - highest_negative).over("outcome") - 1 + THRESHOLD)
