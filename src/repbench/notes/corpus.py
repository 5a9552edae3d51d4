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
from repbench.notes.tally import KEPT, Tally
from repbench.notes.text import sentence_lines
from repbench.sources.clock import Clock, end_of_day
from repbench.sources.layout import SPLITS
from repbench.sources.notes.files import NOTE_ROLES, names_of
from repbench.sources.notes.tables import note_batches, read_admissions
from repbench.sources.reading import AS_GIVEN, SourceReading
from repbench.sources.retiming import DATED
from repbench.sources.splits import hashed_splits

log = logging.getLogger(__name__)

PATIENTS, NOTES, TEXTS, COUNTS = "patients.parquet", "notes.parquet", "texts.parquet", "counts.csv"
ADULT_AGE = 18
SPLIT_EDGES = (0.8, 0.9)
TEXT_SCHEMA = pa.schema({"sentences": pa.large_string()})


def write_corpus(
    kind: str,
    files: Mapping[str, Path],
    folder: Path,
    split_seed: int,
    data_name: str,
    reading: SourceReading = AS_GIVEN,
) -> None:
    tally, origin = Tally(), names_of(files[role] for role in NOTE_ROLES if role in files)
    clock, encoding = Clock(reading.time_zone), reading.encoding
    with atomic_write(folder) as partial:
        partial.mkdir()
        schema = storage.stamped(TEXT_SCHEMA.empty_table(), "note_texts", data_name).schema
        with tempfile.TemporaryDirectory(dir=partial) as scratch, pq.ParquetWriter(partial / TEXTS, schema) as writer:
            stays = (
                None
                if kind == "table"
                else _cohort(read_admissions(kind, files, Path(scratch), clock, encoding), tally)
            )
            described, named = [], []
            for batch in note_batches(kind, files, Path(scratch), clock, encoding):
                named.append(batch.select("subject_id", "split").drop_nulls("subject_id").unique())
                usable = _usable(batch, stays, tally, clock.time_zone)
                if len(usable):
                    writer.write_table(usable.select(sentences="text").to_arrow().cast(schema))
                digest = pl.col("text").hash()
                described.append(usable.select("subject_id", "time", "stored", "is_discharge", digest=digest))
        notes = pl.concat(described).with_row_index("note")
        if stays is None:
            stays = _patients_of_table(pl.concat(named).unique(), notes, origin)
        if "split" not in stays.columns:
            splits = hashed_splits(stays["subject_id"].to_numpy(), split_seed, SPLIT_EDGES)
            stays = stays.with_columns(split=pl.Series(splits, dtype=pl.String))
        has_none = ~pl.col("subject_id").is_in(notes["subject_id"].unique().implode())
        patients = tally.without(stays, "patients", {"no usable note": has_none}).sort("subject_id")
        tally.add("patients", KEPT, len(patients))
        tally.add("notes", KEPT, len(notes))
        if patients.is_empty():
            raise RepbenchError(f"{origin} has no usable note: {tally.summary()}. Check the ids and the text.")
        log.info("%s", tally.summary())
        write_frame(patients, partial / PATIENTS, "note_patients", data_name)
        write_frame(notes, partial / NOTES, "note_index", data_name)
        write_table(tally.table(), partial / COUNTS, data_name)


def _cohort(admissions: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    patients = admissions.with_columns(admissions=pl.len().over("subject_id")).unique("subject_id")
    reasons = {
        "more than one admission": pl.col("admissions") > 1,
        "no admission id, or one shared with another patient": pl.col("admission_id").is_null()
        | pl.col("admission_id").is_duplicated(),
        "no time of admission or discharge": pl.col("admitted").is_null() | pl.col("discharged").is_null(),
        "no age": pl.col("age").is_null(),
        f"under {ADULT_AGE}": pl.col("age") < ADULT_AGE,
    }
    return tally.without(patients, "patients", reasons).drop("admissions", "age")


def _usable(batch: pl.DataFrame, stays: pl.DataFrame | None, tally: Tally, zone: str | None) -> pl.DataFrame:
    reasons = {"no patient id": pl.col("subject_id").is_null(), "flagged as an error": pl.col("is_error")}
    if stays is not None:
        own = stays.select(
            "subject_id", "admitted", last_day_ends=end_of_day(stays["discharged"], zone), stay="admission_id"
        )
        batch = batch.join(own, on="subject_id", how="left", maintain_order="left")
        in_stay = pl.col("time").dt.truncate("1s") <= pl.col("last_day_ends")
        in_stay &= pl.col("time") >= pl.col("admitted")
        reasons |= {
            "patient not in the cohort": pl.col("stay").is_null(),
            "of another admission": pl.col("admission_id") != pl.col("stay"),
            "no admission id, and not within the stay": pl.col("admission_id").is_null() & ~in_stay.fill_null(False),
        }
    cleaned = tally.without(batch, "notes", reasons).with_columns(text=sentence_lines(pl.col("text")))
    usable = tally.without(cleaned, "notes", {"blank, or without a word": pl.col("text") == ""})
    tally.add("notes", "among those kept: joined to the stay by time", usable["admission_id"].null_count())
    tally.add("notes", "among those kept: no time", usable["time"].null_count())
    tally.add("notes", DATED, int(usable["is_dated"].sum()))
    return usable


def _patients_of_table(named: pl.DataFrame, notes: pl.DataFrame, origin: str) -> pl.DataFrame:
    """A table has no admissions, so a patient's stay begins with the first note and has no end."""
    unknown_time = pl.lit(None, pl.Datetime("us"))
    firsts = notes.group_by("subject_id").agg(admitted=pl.min("time"))
    patients = named.select("subject_id").unique().join(firsts, on="subject_id", how="left")
    patients = patients.with_columns(
        admission_id="subject_id", discharged=unknown_time, death_time=unknown_time, died=pl.lit(None, pl.Boolean)
    )
    splits = named.drop_nulls("split")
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
