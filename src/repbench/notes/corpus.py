"""Read the notes once: the cohort, what is known of each usable note, and its sentences.

The text is streamed, and stays in the order of the source. Only the small table about the notes is ever sorted.
"""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.io.frames import write_frame, write_table
from repbench.notes.exclusion_reasons import ADULT_AGE, NoteReason, PatientReason
from repbench.notes.text import sentence_lines
from repbench.sources.clock import Clock, end_of_day
from repbench.sources.exclusions import KEPT, Kept, RowCounts
from repbench.sources.layout import SPLITS
from repbench.sources.notes.files import note_file_names
from repbench.sources.notes.tables import note_batches, read_admissions
from repbench.sources.reading import DEFAULT_READING, SourceReading
from repbench.sources.splits import hashed_splits, pilot_patients

log = logging.getLogger(__name__)

PATIENTS, NOTES, TEXTS, COUNTS = "patients.parquet", "notes.parquet", "texts.parquet", "counts.csv"
SPLIT_EDGES = (0.8, 0.9)
TEXT_SCHEMA = pa.schema({"sentences": pa.large_string()})


def write_corpus(
    kind: str,
    files: Mapping[str, Path],
    folder: Path,
    split_seed: int,
    data_name: str,
    reading: SourceReading = DEFAULT_READING,
    max_patients: int | None = None,
) -> None:
    """Write the patients, an index of their usable notes, the notes' sentences, and the counts."""
    counts, origin = RowCounts(), note_file_names(files)
    clock, encoding = Clock(reading.time_zone), reading.encoding
    with atomic_write(folder) as partial:
        partial.mkdir()
        schema = storage.stamped(TEXT_SCHEMA.empty_table(), "note_texts", data_name).schema
        with tempfile.TemporaryDirectory(dir=partial) as scratch, pq.ParquetWriter(partial / TEXTS, schema) as writer:
            stays = None
            if kind != "table":
                stays = _eligible_stays(read_admissions(kind, files, Path(scratch), clock, encoding), counts)
            not_in_pilot = pl.lit(False)
            if max_patients:
                frames = note_batches(kind, files, Path(scratch), clock, encoding) if stays is None else [stays]
                ids = (patient for frame in frames for patient in frame["subject_id"].drop_nulls().unique())
                not_in_pilot = ~pl.col("subject_id").is_in(pilot_patients(ids, max_patients, split_seed))
            index_parts, given_splits = [], []
            for batch in note_batches(kind, files, Path(scratch), clock, encoding):
                given_splits.append(batch.select("subject_id", "split").drop_nulls("subject_id").unique())
                in_pilot = counts.exclude(batch, "notes", {NoteReason.NOT_IN_PILOT: not_in_pilot})
                usable = _usable_notes(in_pilot, stays, counts, clock.time_zone)
                if len(usable):
                    writer.write_table(usable.select(sentences="text").to_arrow().cast(schema))
                digest = pl.col("text").hash()
                index_parts.append(usable.select("subject_id", "time", "stored", "is_discharge", digest=digest))
        notes = pl.concat(index_parts).with_row_index("note")
        if stays is None:
            stays = _patients_of_table(pl.concat(given_splits).unique(), notes, origin)
        if "split" not in stays.columns:
            splits = hashed_splits(stays["subject_id"].to_numpy(), split_seed, SPLIT_EDGES)
            stays = stays.with_columns(split=pl.Series(splits, dtype=pl.String))
        tests = {PatientReason.NOT_IN_PILOT: not_in_pilot, PatientReason.NO_USABLE_NOTE: not_among(notes)}
        patients = counts.exclude(stays, "patients", tests).sort("subject_id")
        counts.add("patients", KEPT, len(patients))
        counts.add("notes", KEPT, len(notes))
        if patients.is_empty():
            raise RepbenchError(f"{origin} has no usable note: {counts.summary()}. Check the ids and the text.")
        log.info("%s", counts.summary())
        write_frame(patients, partial / PATIENTS, "note_patients", data_name)
        write_frame(notes, partial / NOTES, "note_index", data_name)
        write_table(counts.table(), partial / COUNTS, data_name)


def not_among(rows: pl.DataFrame) -> pl.Expr:
    """Whether a patient has none of these rows."""
    return ~pl.col("subject_id").is_in(rows["subject_id"].unique().implode())


def _eligible_stays(admissions: pl.DataFrame, counts: RowCounts) -> pl.DataFrame:
    """The stays of adults who were admitted once."""
    patients = admissions.with_columns(admissions=pl.len().over("subject_id")).unique("subject_id")
    tests = {
        PatientReason.SEVERAL_ADMISSIONS: pl.col("admissions") > 1,
        PatientReason.NO_ADMISSION_ID: pl.col("admission_id").is_null() | pl.col("admission_id").is_duplicated(),
        PatientReason.NO_STAY_TIMES: pl.col("admitted").is_null() | pl.col("discharged").is_null(),
        PatientReason.NO_AGE: pl.col("age").is_null(),
        PatientReason.MINOR: pl.col("age") < ADULT_AGE,
    }
    return counts.exclude(patients, "patients", tests).drop("admissions", "age")


def _usable_notes(batch: pl.DataFrame, stays: pl.DataFrame | None, counts: RowCounts, zone: str | None) -> pl.DataFrame:
    """The notes that belong to one of these stays and hold a word, with their text as sentences."""
    tests = {NoteReason.NO_PATIENT: pl.col("subject_id").is_null(), NoteReason.ERROR: pl.col("is_error")}
    if stays is not None:
        spans = stays.select(
            "subject_id", "admitted", last_day_ends=end_of_day(stays["discharged"], zone), stay="admission_id"
        )
        batch = batch.join(spans, on="subject_id", how="left", maintain_order="left")
        in_stay = pl.col("time").dt.truncate("1s") <= pl.col("last_day_ends")
        in_stay &= pl.col("time") >= pl.col("admitted")
        tests |= {
            NoteReason.NOT_IN_COHORT: pl.col("stay").is_null(),
            NoteReason.OTHER_ADMISSION: pl.col("admission_id") != pl.col("stay"),
            NoteReason.OUTSIDE_STAY: pl.col("admission_id").is_null() & ~in_stay.fill_null(False),
        }
    cleaned = counts.exclude(batch, "notes", tests).with_columns(text=sentence_lines(pl.col("text")))
    usable = counts.exclude(cleaned, "notes", {NoteReason.BLANK: pl.col("text") == ""})
    counts.add("notes", NoteReason.KEPT_BY_TIME, usable["admission_id"].null_count())
    counts.add("notes", NoteReason.KEPT_WITHOUT_TIME, usable["time"].null_count())
    counts.add("notes", Kept.DATED, int(usable["is_dated"].sum()))
    return usable


def _patients_of_table(given_splits: pl.DataFrame, notes: pl.DataFrame, origin: str) -> pl.DataFrame:
    """The patients of a user's table. It has no admissions, so a stay begins with the first note and has no end."""
    unknown_time = pl.lit(None, pl.Datetime("us"))
    first_times = notes.group_by("subject_id").agg(admitted=pl.min("time"))
    patients = given_splits.select("subject_id").unique().join(first_times, on="subject_id", how="left")
    patients = patients.with_columns(
        admission_id="subject_id", discharged=unknown_time, death_time=unknown_time, died=pl.lit(None, pl.Boolean)
    )
    splits = given_splits.drop_nulls("split")
    if splits.is_empty():
        return patients
    if splits["subject_id"].is_duplicated().any():
        raise RepbenchError(f"{origin} puts a patient in more than one split, which would leak. Give each patient one.")
    if len(splits) < len(patients) or set(splits["split"]) != set(SPLITS):
        raise RepbenchError(
            f"{origin}: the column split must put every patient in one of {', '.join(SPLITS)}, and use all three. "
            "Correct it, or remove it to have the patients split at random."
        )
    return patients.join(splits, on="subject_id")
