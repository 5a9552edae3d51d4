"""Turn a fine-tuned model's outputs into held-out predictions, recalibrated on the tuning split as a probe's are."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from repbench.evaluation.prediction import (
    Array,
    Fit,
    Labelled,
    Predicted,
    headline_score,
    predict_outcomes,
    why_unusable,
)
from repbench.evaluation.probes import calibrated_link, recalibration
from repbench.evaluation.ranks import Link, normal_scores


def finetuned_predictions(
    outputs: Mapping[str, Array],
    rows: pl.DataFrame,
    labels: pl.DataFrame,
    tasks: Mapping[str, str],
    why_missing: Mapping[str, str],
) -> Predicted:
    """`outputs` has a column for each outcome that was tuned, whose rows are `rows` from `feature_rows`."""

    def fit(outcome: str, train: Labelled, tuning: Labelled) -> Fit:
        scores, is_binary = outputs[outcome].astype(np.float64), tasks[outcome] == "binary"
        link = None if is_binary else Link.from_labels(train.labels)
        if reason := why_unusable(tuning.labels, is_binary):
            if not is_binary:
                scores = link(scores) if link else train.labels.mean() + train.labels.std() * scores
            return Fit(scores.take, None, None, [f"not recalibrated: the tuning split has {reason}"])
        tuned = scores[tuning.rows]
        if link:
            scores = calibrated_link(link, tuned, np.interp(tuning.labels, *normal_scores(train.labels)))(scores)
        else:
            slope, shift = recalibration(tuned, tuning.labels, is_binary)
            scores = slope * scores + shift
        return Fit(scores.take, None, headline_score(tuning.labels, tuned, is_binary), [])

    return predict_outcomes(rows, labels.filter(pl.col("outcome").is_in(list(outputs))), tasks, fit, why_missing)
