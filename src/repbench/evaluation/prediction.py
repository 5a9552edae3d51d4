"""Fit a model for each outcome on train and tuning, and apply it once to held_out. Probes and trees share this."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.io.schemas import PREDICTIONS, PROBES, by_outcome
from repbench.sources.layout import SPLITS

Array = NDArray[Any]


class Sample(NamedTuple):
    rows: Array  # Of the features.
    labels: Array


class Fit(NamedTuple):
    scores: Callable[[Array], Array]  # For rows of the features. A binary outcome's are log-odds.
    penalty: float | None
    tuning_score: float | None
    notes: list[str]


class Predicted(NamedTuple):
    predictions: pl.DataFrame
    probes: pl.DataFrame


def predict_outcomes(
    rows: pl.DataFrame,
    labels: pl.DataFrame,
    tasks: Mapping[str, str],
    fit: Callable[[str, Sample, Sample], Fit],
    why_unlabelled: Mapping[str, str] | None = None,
) -> Predicted:
    """`rows` are admissions with their `row` of the features. `fit` gets an outcome, with train and tuning."""
    predictions, probes, labels_of = [PREDICTIONS.to_frame()], [], by_outcome(labels)
    for outcome, task in tasks.items():
        labelled = rows.join(labels_of[outcome], on="admission_id", maintain_order="left")
        parts = [labelled.filter(split=split) for split in SPLITS]
        train, tuning, held_out = (Sample(part["row"].to_numpy(), part["value"].to_numpy()) for part in parts)
        head = (outcome, *map(len, parts))
        if labelled.is_empty():
            probes.append((*head, None, None, (why_unlabelled or {}).get(outcome, "no admission is eligible")))
        elif flaw := flaw_of(train.labels, task == "binary"):
            probes.append((*head, None, None, f"no probe: the train split has {flaw}"))
        else:
            own = fit(outcome, train, tuning)
            scores = own.scores(held_out.rows) if len(held_out.rows) else np.empty(0)
            identified = parts[-1].select("subject_id", "admission_id", "outcome", label="value")
            predictions.append(identified.with_columns(prediction=as_prediction(scores, task)))
            probes.append((*head, own.penalty, own.tuning_score, "; ".join(own.notes) or None))
    return Predicted(pl.concat(predictions), pl.DataFrame(probes, schema=PROBES, orient="row"))


def numbered(ids: pl.Series, admissions: pl.DataFrame) -> pl.DataFrame:
    identity = admissions.select("subject_id", "admission_id", "split")
    return ids.to_frame("admission_id").with_row_index("row").join(identity, on="admission_id").sort("row")


def as_prediction(scores: Array, task: str) -> pl.Series:
    return pl.Series(np.exp(-np.logaddexp(0, -scores)) if task == "binary" else scores, dtype=pl.Float64)


def flaw_of(labels: Array, is_binary: bool) -> str | None:
    if not len(labels):
        return "no eligible admission"
    if labels.min() == labels.max():
        return "one class" if is_binary else "one value"
    return None


def headline_score(labels: Array, scores: Array, is_binary: bool) -> float:
    """AUROC or Spearman correlation. Importing a library for them would take longer than most probes do."""
    ranks = pl.Series(scores).rank().to_numpy()
    if is_binary:
        return float((ranks[labels == 1].mean() - ranks[labels == 0].mean()) / len(ranks) + 0.5)
    return float(np.corrcoef(pl.Series(labels).rank().to_numpy(), ranks)[0, 1]) if np.ptp(scores) else 0.0


def reasons_unlabelled(summary: pl.DataFrame) -> dict[str, str]:
    return dict(summary.filter(eligible=0).select("outcome", "note").drop_nulls().rows())
