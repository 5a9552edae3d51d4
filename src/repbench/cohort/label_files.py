"""Match a user's labels to admissions by their prediction time."""

from datetime import timedelta

import polars as pl

from repbench.cohort.linking import link_by_time
from repbench.errors import RepbenchError


def match_labels(
    labels: pl.DataFrame, stays: pl.DataFrame, admissions: pl.DataFrame, observation_hours: float, origin: str
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Each admission's first label from the cut on, and the `subject_id` of the rows left out for each reason."""
    rows = link_by_time(labels, stays).join(
        admissions.select("admission_id", "admitted"), on="admission_id", how="left"
    )
    cut = pl.col("admitted") + timedelta(hours=observation_hours)
    steps = {
        "incomplete": pl.any_horizontal(
            pl.col("subject_id", "time").is_null(), ~pl.col("value").is_finite().fill_null(False)
        ),
        "in no admission of the cohort": pl.col("admitted").is_null(),
        # The hidden state at the cut would know more than such a label allows.
        "predicted before the cut": pl.col("time") < cut,
        "after the admission's first": pl.col("time") > pl.col("time").min().over("admission_id"),
        "in conflict": pl.col("value").n_unique().over("admission_id") > 1,
        "repeated": ~pl.col("admission_id").is_first_distinct(),
    }
    left_out = {}
    for reason, unwanted in steps.items():
        rows, dropped = rows.remove(unwanted), rows.filter(unwanted)
        if len(dropped):
            left_out[reason] = dropped["subject_id"]
    if rows.is_empty():
        counts = ", ".join(f"{len(ids):,} {reason}" for reason, ids in left_out.items())
        raise RepbenchError(
            f"No label in {origin} can be used ({counts}). Each needs the subject_id of a patient in the data, and a "
            f"prediction_time from {observation_hours:g} hours after admission until discharge."
        )
    return rows.select("admission_id", "value"), left_out
