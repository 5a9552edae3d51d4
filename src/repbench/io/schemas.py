"""The columns of predictions and of the tables made from them."""

from collections import defaultdict
from typing import Any

import polars as pl

from repbench.config.baselines import BASELINES

IS_BASELINE = pl.col("arm").is_in(list(BASELINES))

# What names a sample in labels, states and predictions. `sample_id` alone tells two apart.
SAMPLE_KEYS = pl.Schema(
    {
        "subject_id": pl.Int64(),
        "admission_id": pl.Int64(),
        "prediction_time": pl.Datetime("us"),
        "sample_id": pl.Int64(),
    }
)
PREDICTIONS = pl.Schema({**SAMPLE_KEYS, "outcome": pl.String(), "label": pl.Float64(), "prediction": pl.Float64()})

PROBES = {
    "outcome": pl.String,
    "n_train": pl.Int64,
    "n_tuning": pl.Int64,
    "n_held_out": pl.Int64,
    "penalty": pl.Float64,
    "tuning_score": pl.Float64,
    "note": pl.String,
}

# A probe's weights apply to a state as it is stored: the standardization is folded in.
WEIGHTS: dict[str, Any] = {
    "outcome": pl.String,
    "task": pl.String,
    "intercept": pl.Float64,
    "weights": pl.List(pl.Float64),
    # The knots of a rising line from that linear prediction to the final one. Null if there is none.
    "link_scores": pl.List(pl.Float64),
    "link_values": pl.List(pl.Float64),
}

METRICS = {
    "experiment": pl.String,
    "arm": pl.String,
    "seed": pl.Int64,
    "outcome": pl.String,
    "metric": pl.String,
    "n": pl.Int64,
    "value": pl.Float64,
    "ci_low": pl.Float64,
    "ci_high": pl.Float64,
    "note": pl.String,
    "cases": pl.Int64,
    "case_patients": pl.Int64,
}

COMPARISONS = {
    "experiment": pl.String,
    "arm": pl.String,
    "reference": pl.String,
    "seed": pl.Int64,
    "outcome": pl.String,
    "metric": pl.String,
    "delta": pl.Float64,
    "ci_low": pl.Float64,
    "ci_high": pl.Float64,
    "p": pl.Float64,
    "p_adjusted": pl.Float64,
    "note": pl.String,
}

# A decision is a binary outcome that is also judged at a threshold.
METRICS_BY_TASK = {
    "binary": ("auroc", "auprc", "brier", "ece"),
    "regression": ("spearman", "mae", "rmse", "r2"),
    "decision": ("auroc", "auprc", "precision", "recall", "f1"),
}
THRESHOLD = 0.5
MACRO = "macro"
MAIN_METRIC_BY_TASK = {"binary": "auroc", "regression": "spearman"}
FEW_CASES = 10


def by_outcome(rows: pl.DataFrame) -> defaultdict[str, pl.DataFrame]:
    """Split the rows by outcome in one pass. An outcome without rows gets an empty frame."""
    return defaultdict(
        rows.clear, {name: group for (name,), group in rows.partition_by("outcome", as_dict=True).items()}
    )


def case_patients(rows: pl.DataFrame, task: str) -> int:
    """How many patients one outcome's predictions rest on: all for a regression, or else the class with fewer."""
    classes = [rows] if task == "regression" else [rows.filter(label=label) for label in (0, 1)]
    return min(group["subject_id"].n_unique() for group in classes)


def in_sample_order(predictions: pl.DataFrame) -> pl.DataFrame:
    """Sort one outcome's predictions, of events or of notes, so that those of two arms can be paired by row."""
    return predictions.sort(name for name in ("admission_id", "subject_id", "sample_id") if name in predictions.columns)
