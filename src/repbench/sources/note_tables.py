"""Bring MIMIC-III, MIMIC-IV-Note and a user's own tables to one set of columns."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from repbench.errors import RepbenchError
from repbench.sources.conversions import END_OF_DAY
from repbench.sources.meds_folder import split_name
from repbench.sources.note_files import MIMIC_TABLES, NOTE_ROLES, Columns, id_column, names_of
from repbench.sources.tables import connect, literal, read_small_table, typed_rows

NOTES_PER_BATCH = 2048
# The text only passes through, so more would gain nothing.
MEMORY_LIMIT = "1500MB"
OPTIONAL: Columns = {
    "time": "time",
    "storetime": "time",
    "split": "category",
    "category": "text",
    "note_type": "text",
    "iserror": "flag",
}


def _is_summary(column: str) -> str:
    return f"coalesce(regexp_matches({column}, '^(discharge[ _-]?summar|ds$)', 'i'), false)"


def _day_end(column: str) -> str:
    return f"date_trunc('day', {column})::TIMESTAMP + {END_OF_DAY}"


_OF_MIMIC = "subject_id, hadm_id AS admission_id, storetime AS stored, NULL::VARCHAR AS split, text"
SELECTIONS = {
    "notes": f"{_OF_MIMIC}, coalesce(charttime, {_day_end('chartdate')}, storetime) AS time, "
    f"{_is_summary('category')} AS is_discharge, iserror AS is_error",
    # A summary's charttime is the midnight that begins the day of discharge.
    "discharge": f"{_OF_MIMIC}, true AS is_discharge, false AS is_error, coalesce(CASE WHEN charttime = "
    f"date_trunc('day', charttime) THEN {_day_end('charttime')} END, charttime, storetime) AS time",
    "radiology": f"{_OF_MIMIC}, coalesce(charttime, storetime) AS time, false AS is_discharge, false AS is_error",
}


def note_batches(kind: str, files: Mapping[str, Path], scratch: Path) -> Iterator[pl.DataFrame]:
    """In the order of the files: subject_id, admission_id, time, stored, is_discharge, is_error, split and text."""
    paths, total = {role: files[role] for role in NOTE_ROLES if role in files}, 0
    for role, path in paths.items():
        staged = scratch / "staged.parquet"
        _stage(kind, role, path, staged)
        with pq.ParquetFile(staged) as file:
            total += file.metadata.num_rows
            for group in range(file.num_row_groups):
                batch = pl.DataFrame(file.read_row_group(group))
                names = {given: split_name(given) for given in batch["split"].unique().drop_nulls()}
                yield batch.with_columns(pl.col("split").replace(names))
        staged.unlink()
    if not total:
        raise RepbenchError(
            f"{names_of(paths.values())} has a header and no notes. Give the full table. MIMIC's open demos have no "
            "notes: those need credentialed access at PhysioNet."
        )


def _stage(kind: str, role: str, path: Path, staged: Path) -> None:
    required: Columns
    if kind == "table":
        patient = id_column(path, "text")
        required, optional = {patient: "key", "text": "text"}, OPTIONAL
        selection = (
            f"{patient} AS subject_id, {patient} AS admission_id, time, storetime AS stored, split, text, "
            f"{_is_summary('category')} OR {_is_summary('note_type')} AS is_discharge, iserror AS is_error"
        )
    else:
        required, optional, selection = MIMIC_TABLES[kind][role][1], {}, SELECTIONS[role]
    # With more threads, DuckDB would hold rows back to keep their order.
    with (
        connect(threads=1, memory_limit=MEMORY_LIMIT, temp_directory=str(staged.parent / "spill")) as db,
        typed_rows(db, path, staged.parent, required, optional) as rows,
    ):
        options = f"FORMAT parquet, ROW_GROUP_SIZE {NOTES_PER_BATCH}"
        db.execute(f"COPY (SELECT {selection} FROM ({rows})) TO {literal(staged)} ({options})")


def _read(kind: str, role: str, files: Mapping[str, Path], scratch: Path) -> pl.DataFrame:
    return pl.DataFrame(read_small_table(files[role], scratch, MIMIC_TABLES[kind][role][1]))


def read_admissions(kind: str, files: Mapping[str, Path], scratch: Path) -> pl.DataFrame:
    """subject_id, admission_id, admitted, discharged, death_time, died and age."""
    admissions = _read(kind, "admissions", files, scratch).drop_nulls("subject_id").unique(maintain_order=True)
    patients = _read(kind, "patients", files, scratch).drop_nulls("subject_id").unique()
    if patients["subject_id"].is_duplicated().any():
        raise RepbenchError(f"{files['patients']} gives a patient two ages. Keep one row for each patient.")
    admitted = pl.col("admittime").dt
    if kind == "mimic_iii":
        born = pl.col("dob").dt
        age = admitted.year() - born.year() - (admitted.strftime("%m%d") < born.strftime("%m%d")).cast(pl.Int32)
    else:
        age = pl.col("anchor_age") + admitted.year() - pl.col("anchor_year")
    return admissions.join(patients, on="subject_id", how="left").select(
        "subject_id",
        admission_id="hadm_id",
        admitted="admittime",
        discharged="dischtime",
        death_time="deathtime",
        died="hospital_expire_flag",
        age=age,
    )


def read_diagnoses(kind: str, files: Mapping[str, Path], scratch: Path) -> pl.DataFrame:
    """admission_id, is_icd9, and the code without its dot."""
    rows = _read(kind, "diagnoses", files, scratch)
    code, is_icd9 = ("icd9_code", pl.lit(True)) if kind == "mimic_iii" else ("icd_code", pl.col("icd_version") == 9)
    # 428.0 is a code with its dot. But none has four digits before it, so beside 4019.0, 486.0 is a float for 486.
    ending = r"[.,]0$" if rows[code].str.contains(r"^\d{4,5}[.,]0$").any() else "$"
    plain = pl.col(code).str.to_uppercase().str.replace(ending, "").str.replace(r"[.,]", "")
    return rows.select(admission_id="hadm_id", is_icd9=is_icd9.fill_null(False), code=plain).drop_nulls()


def read_note_labels(path: Path, scratch: Path) -> pl.DataFrame:
    """subject_id, outcome and value."""
    patient = id_column(path, "outcome", "value")
    columns: Columns = {patient: "key", "outcome": "text", "value": "flag"}
    return pl.DataFrame(read_small_table(path, scratch, columns)).rename({patient: "subject_id"})
