"""Fit a model for each outcome on train and tuning, and apply it once to held_out. Probes and baselines share this."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.io.schemas import PREDICTIONS, PROBES, SAMPLE_KEYS, by_outcome
from repbench.sources.layout import SPLITS

Array = NDArray[Any]


class Labelled(NamedTuple):
    """The labelled samples of one split."""

    rows: Array  # Indices into the features.
    labels: Array


class Fit(NamedTuple):
    """A fitted model of one outcome."""

    scores: Callable[[Array], Array]  # Predicts for rows of the features, in log-odds if the outcome is binary.
    penalty: float | None
    tuning_score: float | None
    notes: list[str]


# Gets an outcome's name, its train split and its tuning split.
Fitter = Callable[[str, Labelled, Labelled], Fit]


class Predicted(NamedTuple):
    predictions: pl.DataFrame
    probes: pl.DataFrame


def predict_outcomes(
    rows: pl.DataFrame,
    labels: pl.DataFrame,
    tasks: Mapping[str, str],
    fitter: Fitter,
    why_unlabelled: Mapping[str, str] | None = None,
) -> Predicted:
    """The held-out predictions, and a summary of each outcome's fit. `rows` come from `feature_rows`."""
    predictions, probes = [PREDICTIONS.to_frame()], []
    labels_by_outcome = by_outcome(labels.select("sample_id", "outcome", "value"))
    for outcome, task in tasks.items():
        labelled = rows.join(labels_by_outcome[outcome], on="sample_id", maintain_order="left")
        splits = [labelled.filter(split=split) for split in SPLITS]
        train, tuning, held_out = (Labelled(split["row"].to_numpy(), split["value"].to_numpy()) for split in splits)
        counts = (outcome, *map(len, splits))
        if labelled.is_empty():
            probes.append((*counts, None, None, (why_unlabelled or {}).get(outcome, "no sample is eligible")))
        elif reason := why_unusable(train.labels, task == "binary"):
            probes.append((*counts, None, None, f"no probe: the train split has {reason}"))
        else:
            fit = fitter(outcome, train, tuning)
            scores = fit.scores(held_out.rows) if len(held_out.rows) else np.empty(0)
            keys = splits[-1].select(*SAMPLE_KEYS, "outcome", label="value")
            predictions.append(keys.with_columns(prediction=as_prediction(scores, task)))
            probes.append((*counts, fit.penalty, fit.tuning_score, "; ".join(fit.notes) or None))
    return Predicted(pl.concat(predictions), pl.DataFrame(probes, schema=PROBES, orient="row"))


def feature_rows(ids: pl.Series, samples: pl.DataFrame) -> pl.DataFrame:
    """Each sample's keys, split and `row` in a matrix of features whose rows are `ids`."""
    keys = samples.select(*SAMPLE_KEYS, "split")
    return ids.to_frame("sample_id").with_row_index("row").join(keys, on="sample_id").sort("row")


def as_prediction(scores: Array, task: str) -> pl.Series:
    """Turn log-odds into probabilities. A regression's scores stay as they are."""
    return pl.Series(np.exp(-np.logaddexp(0, -scores)) if task == "binary" else scores, dtype=pl.Float64)


def why_unusable(labels: Array, is_binary: bool) -> str | None:
    """Why no model can be fitted or tuned on these labels, or None if one can."""
    if not len(labels):
        return "no eligible sample"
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
    """From the cohort's outcomes.csv: for each outcome that has no label at all, why."""
    return dict(summary.filter(eligible=0).select("outcome", "note").drop_nulls().rows())
