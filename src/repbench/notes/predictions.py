"""What every arm hands to the evaluation: held-out predictions, thresholds, and a row on each outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from repbench.errors import RepbenchError
from repbench.io.files import StrPath
from repbench.io.frames import read_table, write_frame, write_table
from repbench.io.schemas import PROBES, THRESHOLD
from repbench.io.storage import write_json
from repbench.notes.examples import Examples
from repbench.notes.ragged import Array
from repbench.sources.layout import SPLITS

# Precision, recall and F1 are measured at one threshold for each arm, seed and outcome.
THRESHOLDS = {"outcome": pl.String, "threshold": pl.Float64, "tuning_f1": pl.Float64, "note": pl.String}
NOT_TUNED = f"threshold {THRESHOLD}: the tuning split lacks a class"


@dataclass(frozen=True)
class FitResult:
    """What training one arm on one task gives. `remarks` and `penalties` are by outcome."""

    logits: Array  # For each held-out patient and each outcome.
    summary: dict[str, Any]
    remarks: dict[str, str] = field(default_factory=dict)
    penalties: dict[str, float] = field(default_factory=dict)
    tuning_logits: Array = field(kw_only=True)
    trials: pl.DataFrame = field(kw_only=True)


def learnable_outcomes(examples: Examples) -> list[str]:
    return [name for name, is_learnt in zip(examples.outcomes, examples.learnable(), strict=True) if is_learnt]


def prediction_table(examples: Examples, logits: Array, split: str = "held_out") -> pl.DataFrame:
    """A probability for each label of the split, from the logits of its patients."""
    rows = examples.rows.filter(pl.col("outcome").is_in(learnable_outcomes(examples)), split=split)
    patients, columns = examples.cells(rows)
    labelled = logits[np.searchsorted(examples.in_split(split), patients), columns].astype(np.float64)
    if not np.isfinite(labelled).all():
        raise RepbenchError("Some predictions are NaN. Train the arm again with a lower learning rate.")
    identified = rows.select("subject_id", "admission_id", "outcome", label="value")
    return identified.with_columns(prediction=pl.Series(np.exp(-np.logaddexp(0, -labelled))))


def threshold_table(examples: Examples, fitted: FitResult) -> pl.DataFrame:
    return tune_thresholds(prediction_table(examples, fitted.tuning_logits, "tuning"), learnable_outcomes(examples))


def outcome_table(examples: Examples, fitted: FitResult) -> pl.DataFrame:
    """Each outcome's numbers of labels and its remarks, in the columns of a probe's summary."""
    counts = [np.isfinite(examples.labels[examples.in_split(split)]).sum(axis=0).tolist() for split in SPLITS]
    rows = []
    for name, is_learnt, *sizes in zip(examples.outcomes, examples.learnable(), *counts, strict=True):
        no_model = f"no model: the train split has {'one class' if sizes[0] else 'no label'}"
        rows.append(
            (name, *sizes, fitted.penalties.get(name), None, fitted.remarks.get(name) if is_learnt else no_model)
        )
    return pl.DataFrame(rows, schema=PROBES, orient="row")


def write_results(
    examples: Examples, fitted: FitResult, paths: Mapping[str, str], key: Mapping[str, Any], data_name: str
) -> None:
    """Write an arm's five files of results. `key` names its task, arm and seed."""
    write_frame(prediction_table(examples, fitted.logits), paths["predictions"], "predictions", data_name)
    write_table(threshold_table(examples, fitted), paths["thresholds"], data_name)
    write_table(fitted.trials, paths["trials"], data_name)
    write_table(outcome_table(examples, fitted), paths["outcomes"], data_name)
    write_json({**key, **fitted.summary, **examples.token_counts()}, paths["summary"], "note_training", data_name)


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
