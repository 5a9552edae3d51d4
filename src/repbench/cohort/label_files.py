"""Choose the rows of a user's label file that can be scored. Each is scored at its own prediction time."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

import polars as pl

from repbench.cohort.samples import with_admissions
from repbench.errors import RepbenchError
from repbench.sources.clock import Clock
from repbench.sources.exclusions import RowCounts
from repbench.sources.label_files import read_labels
from repbench.sources.layout import read_description


class LabelRowReason(StrEnum):
    """Why a row of a label file is left out."""

    INCOMPLETE = "incomplete"
    NO_PATIENT = "of a patient who is not in the data, or in no split"
    CONFLICTING = "in conflict"
    REPEATED = "repeated"


def read_label_files(
    by_outcome: Mapping[str, Mapping[str, Any]],
    meds: Path,
    stays: pl.DataFrame,
    patients: pl.DataFrame,
    encoding: str,
    scratch: Path,
) -> dict[str, tuple[pl.DataFrame, RowCounts]]:
    """The `usable_labels` of each outcome, from its `files` and its `column`. Times are read as those of `meds`."""
    clock, found = Clock.from_description(read_description(meds)), {}
    for name, given in by_outcome.items():
        labels = read_labels(list(map(Path, given["files"])), given["column"], scratch, clock, encoding)
        found[name] = usable_labels(labels, stays, patients, f"the file of the outcome {name}")
    return found


def usable_labels(
    labels: pl.DataFrame, stays: pl.DataFrame, patients: pl.DataFrame, origin: str
) -> tuple[pl.DataFrame, RowCounts]:
    """The labels, each with the admission that it falls in, and the counts of the rows left out."""
    counts, moment = RowCounts(), pl.struct("subject_id", "time")
    has_no_value = ~pl.col("value").is_finite().fill_null(False)
    tests = {
        LabelRowReason.INCOMPLETE: pl.any_horizontal(pl.col("subject_id", "time").is_null(), has_no_value),
        LabelRowReason.NO_PATIENT: ~pl.col("subject_id").is_in(patients["subject_id"].implode()),
        LabelRowReason.CONFLICTING: pl.col("value").n_unique().over("subject_id", "time") > 1,
        LabelRowReason.REPEATED: ~moment.is_first_distinct(),
    }
    rows = counts.exclude(labels, "labels", tests)
    if rows.is_empty():
        causes = ", ".join(f"{count.rows:,} {count.reason}" for count in counts.nonzero())
        raise RepbenchError(
            f"No label in {origin} can be used ({causes}). Each needs the subject_id of a patient in the data, a "
            "prediction_time and a value."
        )
    return with_admissions(rows, stays), counts
