"""Make a task's labels, as subject_id, outcome and value."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from repbench.config import limits
from repbench.errors import RepbenchError
from repbench.io.schemas import MACRO
from repbench.notes.exclusion_reasons import LabelReason, PatientReason
from repbench.sources.exclusions import RowCounts

DEATH = "mortality"


def death_labels(patients: pl.DataFrame) -> pl.DataFrame:
    return patients.select("subject_id", outcome=pl.lit(DEATH), value="died").drop_nulls()


def phenotype_labels(
    patients: pl.DataFrame, diagnoses: pl.DataFrame, codes: Mapping[str, str], counts: RowCounts
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The patients whose diagnoses are known in ICD-9, and their labels. No other is taken for a negative."""
    has_code = {f"has {name}": (pl.col("code") == code).any() for name, code in codes.items()}
    coded = diagnoses.group_by("admission_id").agg(pl.col("is_icd9").all(), **has_code)
    tests = {PatientReason.NO_DIAGNOSIS: pl.col("is_icd9").is_null(), PatientReason.ICD_10: ~pl.col("is_icd9")}
    known = counts.exclude(patients.join(coded, on="admission_id", how="left"), "patients", tests)
    labels = [known.select("subject_id", outcome=pl.lit(name), value=f"has {name}") for name in codes]
    return known.select(patients.columns), pl.concat(labels)


def file_labels(
    patients: pl.DataFrame, rows: pl.DataFrame, outcomes: Sequence[str] | None, path: Path, counts: RowCounts
) -> pl.DataFrame:
    """The labels in the user's file, in order of outcome."""
    complete = counts.exclude(rows, "labels", {LabelReason.EMPTY_CELL: pl.any_horizontal(pl.all().is_null())})
    names = complete["outcome"].unique()
    if not len(names):
        raise RepbenchError(f"{path} has no complete row. Give each a subject_id, an outcome and a value of 0 or 1.")
    if len(names) > limits.NOTE_OUTCOMES and not outcomes:
        raise RepbenchError(f"{path} has over {limits.NOTE_OUTCOMES:,} outcomes. List fewer in the task's outcomes.")
    if unknown := [name for name in outcomes or () if name not in names]:
        # The column may hold anything, so no more of it is shown than a near spelling of the config's own word.
        close = difflib.get_close_matches(unknown[0], names.to_list(), n=1, cutoff=0.8)
        fix = f"Did you mean {close[0]}?" if close else "Write the task's outcomes as its column outcome does."
        raise RepbenchError(f"{path} has no outcome {unknown[0]}. {fix}")
    if MACRO in names:
        raise RepbenchError(f"{path} has an outcome called {MACRO}, which is our name for their mean. Rename it.")
    tests = {
        LabelReason.OTHER_OUTCOME: ~pl.col("outcome").is_in(list(outcomes or names)),
        LabelReason.REPEATED: ~pl.struct(pl.all()).is_first_distinct(),
        LabelReason.NO_USABLE_NOTE: ~pl.col("subject_id").is_in(patients["subject_id"].implode()),
    }
    labels = counts.exclude(complete, "labels", tests)
    if labels.is_empty():
        raise RepbenchError(
            f"No subject_id in {path} is that of a patient with a usable note. Write the ids as the notes do."
        )
    if labels.select("subject_id", "outcome").is_duplicated().any():
        raise RepbenchError(f"{path} gives a patient both 0 and 1 for one outcome. Keep one row for each.")
    return labels.sort(pl.col("outcome").cast(pl.Enum(list(outcomes or names.sort()))))
