"""Match a user's labels to admissions by their prediction time."""

from datetime import timedelta
from enum import StrEnum

import polars as pl

from repbench.cohort.linking import link_by_time
from repbench.errors import RepbenchError
from repbench.sources.exclusions import RowCounts


class LabelRowReason(StrEnum):
    """Why a row of a label file is left out."""

    INCOMPLETE = "incomplete"
    NOT_IN_COHORT = "in no admission of the cohort"
    TOO_EARLY = "predicted before the prediction time"
    NOT_FIRST = "after the admission's first"
    CONFLICTING = "in conflict"
    REPEATED = "repeated"


def match_labels(
    labels: pl.DataFrame, stays: pl.DataFrame, admissions: pl.DataFrame, observation_hours: float, origin: str
) -> tuple[pl.DataFrame, RowCounts]:
    """Each admission's first label from our prediction time on, and the counts of the rows left out."""
    admitted = admissions.select("admission_id", "admitted")
    rows, counts = link_by_time(labels, stays).join(admitted, on="admission_id", how="left"), RowCounts()
    has_no_value = ~pl.col("value").is_finite().fill_null(False)
    tests = {
        LabelRowReason.INCOMPLETE: pl.any_horizontal(pl.col("subject_id", "time").is_null(), has_no_value),
        LabelRowReason.NOT_IN_COHORT: pl.col("admitted").is_null(),
        # The hidden state at our prediction time would know more than such a label allows.
        LabelRowReason.TOO_EARLY: pl.col("time") < pl.col("admitted") + timedelta(hours=observation_hours),
        LabelRowReason.NOT_FIRST: pl.col("time") > pl.col("time").min().over("admission_id"),
        LabelRowReason.CONFLICTING: pl.col("value").n_unique().over("admission_id") > 1,
        LabelRowReason.REPEATED: ~pl.col("admission_id").is_first_distinct(),
    }
    rows = counts.exclude(rows, "labels", tests)
    if rows.is_empty():
        causes = ", ".join(f"{count.rows:,} {count.reason}" for count in counts.nonzero())
        raise RepbenchError(
            f"No label in {origin} can be used ({causes}). Each needs the subject_id of a patient in the data, and a "
            f"prediction_time from {observation_hours:g} hours after admission until discharge."
        )
    return rows.select("admission_id", "value"), counts
