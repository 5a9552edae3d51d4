"""Read MIMIC-III, MIMIC-IV-Note and a user's tables of notes into one set of columns."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.conversions import FORM_PREFIX
from repbench.io.headers import read_header
from repbench.io.tables import connect, read_small_table, sql_literal, typed_rows
from repbench.sources.clock import Clock, end_of_day, has_time_of_day, midnight_as_date, to_local
from repbench.sources.copies import CopyDetector
from repbench.sources.notes.files import LABELS, MIMIC_TABLES, TABLE, Columns, note_file_names, note_files
from repbench.sources.splits import split_name

NOTES_PER_BATCH = 2048
# The text only passes through, so more would gain nothing.
MEMORY_LIMIT = "1500MB"
OPTIONAL: Columns = {"split": "category", "category": "text", "note_type": "text", "iserror": "flag"}
# What a table may call each of a note's times. The first name that it has counts.
TIME_COLUMNS = {
    "time": ("time", "charttime", "chart_time", "note_time", "note_datetime", "datetime", "timestamp"),
    "date": ("chartdate", "chart_date", "note_date", "date"),
    "stored": ("storetime", "store_time"),
}


def _is_summary(column: str) -> str:
    return f"coalesce(regexp_matches({column}, '^(discharge[ _-]?summar|ds$)', 'i'), false)"


MIMIC_COLUMNS = "hadm_id AS admission_id, NULL::VARCHAR AS split, note_type"
SELECTIONS = {
    "table": f"subject_id AS admission_id, split, note_type, iserror AS is_error, "
    f"{_is_summary('category')} OR {_is_summary('note_type')} AS is_discharge",
    "notes": f"{MIMIC_COLUMNS}, {_is_summary('category')} AS is_discharge, iserror AS is_error",
    "discharge": f"{MIMIC_COLUMNS}, true AS is_discharge, false AS is_error",
    "radiology": f"{MIMIC_COLUMNS}, false AS is_discharge, false AS is_error",
}


def note_batches(
    kind: str, files: Mapping[str, Path], scratch: Path, clock: Clock, encoding: str = UTF8
) -> Iterator[pl.DataFrame]:
    """Yield the notes in the order of their files. `clock` is that of the admissions.

    The columns are subject_id, admission_id, time, stored, is_discharge, is_error, split, text and is_dated, which
    marks a note whose midnight was taken for a date.
    """
    total, copies = 0, CopyDetector()
    for role, path in note_files(files).items():
        staged, start = scratch / "staged.parquet", 0
        time_columns = _copy_to_parquet(kind, role, path, staged, encoding)
        with pq.ParquetFile(staged) as file:
            metadata = pl.DataFrame(file.read([name for name in file.schema_arrow.names if name != "text"]))
            metadata = _with_times(clock.in_utc(metadata, path), time_columns, kind, role, clock.time_zone)
            copies.check(path, metadata.select("subject_id", "digest"))
            names = {given: split_name(given) for given in metadata["split"].unique().drop_nulls()}
            metadata = metadata.drop("digest").with_columns(pl.col("split").replace(names))
            for group in range(file.num_row_groups):
                texts = pl.DataFrame(file.read_row_group(group, ["text"]))
                yield metadata.slice(start, len(texts)).hstack(texts)
                start += len(texts)
        total += start
        staged.unlink()
    if not total:
        raise RepbenchError(
            f"{note_file_names(files)} has a header and no notes. Give the full table. MIMIC's open demos have no "
            "notes: those need credentialed access at PhysioNet."
        )


def _copy_to_parquet(kind: str, role: str, path: Path, staged: Path, encoding: str) -> dict[str, str]:
    """Convert a table of notes, and return its name for each of `TIME_COLUMNS` that it has."""
    required = TABLE if kind == "table" else MIMIC_TABLES[kind][role][1]
    columns = read_header(path, required, encoding).columns
    found = {ours: [name for name in names if name in columns] for ours, names in TIME_COLUMNS.items()}
    time_columns = {ours: names[0] for ours, names in found.items() if names}
    optional: Columns = OPTIONAL | dict.fromkeys(time_columns.values(), "time")
    times = "".join(f'"{name}", "{FORM_PREFIX}{name}", ' for name in time_columns.values())
    selection = (
        f"subject_id, {times}category, {SELECTIONS['table' if kind == 'table' else role]}, hash(text) AS digest, text"
    )
    # With more threads, DuckDB would hold rows back to keep their order.
    with (
        connect(threads=1, memory_limit=MEMORY_LIMIT, temp_directory=str(staged.parent / "spill")) as db,
        typed_rows(db, path, staged.parent, required, optional, mark_forms=True, encoding=encoding) as rows,
    ):
        options = f"FORMAT parquet, ROW_GROUP_SIZE {NOTES_PER_BATCH}"
        db.execute(f"COPY (SELECT {selection} FROM ({rows})) TO {sql_literal(staged)} ({options})")
    return time_columns


def _with_times(
    notes: pl.DataFrame, columns: Mapping[str, str], kind: str, role: str, zone: str | None
) -> pl.DataFrame:
    """Put `time`, `stored` and `is_dated` in place of the file's times and categories."""
    absent = pl.lit(None, pl.Datetime("us"))
    given = notes.select(**{ours: columns.get(ours, absent) for ours in TIME_COLUMNS}, rows="subject_id")

    def dated(times: pl.Series, always: bool = False) -> pl.Series:
        """Midnight is a date in a category of notes that has no other time of day."""
        marked = notes.with_columns(is_timed=has_time_of_day(times, zone) & (not always))
        is_exact = marked.select(pl.col("is_timed").any().over("category", "note_type")).to_series()
        return times.zip_with(is_exact, midnight_as_date(times, zone))

    # A summary's charttime in MIMIC-IV is the midnight that begins the day of discharge.
    time, stored = dated(given["time"], always=role == "discharge"), dated(given["stored"])
    # A column called date may hold times of day too.
    date = dated(given["date"])
    return notes.drop(*columns.values(), "category", "note_type").with_columns(
        time=time.fill_null(date) if kind == "table" else time.fill_null(end_of_day(date, zone)).fill_null(stored),
        stored=stored,
        is_dated=time.ne_missing(given["time"]) | stored.ne_missing(given["stored"]),
    )


def _read_table(
    kind: str, role: str, files: Mapping[str, Path], scratch: Path, encoding: str, clock: Clock | None = None
) -> pl.DataFrame:
    table = read_small_table(files[role], scratch, MIMIC_TABLES[kind][role][1], encoding, mark_forms=bool(clock))
    return clock.in_utc(pl.DataFrame(table), files[role]) if clock else pl.DataFrame(table)


def _with_dates(admissions: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    """Read times that are all at midnight as dates, unless the data counts time from admission, as for events."""
    has_times = {name: has_time_of_day(admissions[name], zone).any() for name in ("admittime", "dischtime")}
    dates = [] if has_times["dischtime"] else [name for name, is_exact in has_times.items() if not is_exact]
    return admissions.with_columns(midnight_as_date(admissions[name], zone) for name in dates)


def read_admissions(
    kind: str, files: Mapping[str, Path], scratch: Path, clock: Clock, encoding: str = UTF8
) -> pl.DataFrame:
    """Each admission's subject_id, admission_id, admitted, discharged, death_time, died and age."""
    admissions = _read_table(kind, "admissions", files, scratch, encoding, clock).drop_nulls("subject_id")
    admissions = _with_dates(admissions.unique(maintain_order=True), clock.time_zone)
    admissions = admissions.with_columns(local_admission=to_local(admissions["admittime"], clock.time_zone))
    patients = _read_table(kind, "patients", files, scratch, encoding).drop_nulls("subject_id").unique()
    if patients["subject_id"].is_duplicated().any():
        raise RepbenchError(f"{files['patients']} gives a patient two ages. Keep one row for each patient.")
    admitted = pl.col("local_admission").dt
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


def read_diagnoses(kind: str, files: Mapping[str, Path], scratch: Path, encoding: str = UTF8) -> pl.DataFrame:
    """Each diagnosis's admission_id, is_icd9, and code without its dot."""
    rows = _read_table(kind, "diagnoses", files, scratch, encoding)
    code, is_icd9 = ("icd9_code", pl.lit(True)) if kind == "mimic_iii" else ("icd_code", pl.col("icd_version") == 9)
    # 428.0 is a code with its dot. But none has four digits before it, so beside 4019.0, 486.0 is a float for 486.
    ending = r"[.,]0$" if rows[code].str.contains(r"^\d{4,5}[.,]0$").any() else "$"
    bare_code = pl.col(code).str.to_uppercase().str.replace(ending, "").str.replace(r"[.,]", "")
    return rows.select(admission_id="hadm_id", is_icd9=is_icd9.fill_null(False), code=bare_code).drop_nulls()


def read_note_labels(path: Path, scratch: Path, encoding: str = UTF8) -> pl.DataFrame:
    """A user's labels: subject_id, outcome and value."""
    return pl.DataFrame(read_small_table(path, scratch, LABELS, encoding))
