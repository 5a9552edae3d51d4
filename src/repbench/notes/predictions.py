"""What every arm hands to the evaluation: held-out predictions, thresholds, and a row on each outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from repbench.errors import RepbenchError
from repbench.io.frames import write_frame, write_table
from repbench.io.schemas import PROBES
from repbench.io.storage import write_json
from repbench.notes.examples import Examples
from repbench.notes.ragged import Array
from repbench.notes.thresholds import tune_thresholds
from repbench.sources.layout import SPLITS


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
