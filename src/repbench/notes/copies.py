"""Keep the texts that a model trains on out of the splits that evaluate it."""

from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from repbench.notes.exclusion_reasons import NoteReason, PatientReason
from repbench.sources.exclusions import RowCounts
from repbench.sources.layout import SPLITS

# About 50 words. Shorter texts, such as "No acute change", recur by chance.
MIN_COPY_CHARACTERS = 300
# A note that more patients have is a form, which says nothing of any one of them.
MAX_PATIENTS_PER_COPY = 10
NOTES_PER_READ = 2048


def without_copies(
    patients: pl.DataFrame, notes: pl.DataFrame, texts: Path, counts: RowCounts
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Keep a copied patient, or a long copied note, only in the first of train, tuning and held_out that has it."""
    notes = notes.with_columns(characters=_lengths(texts).gather(notes["note"]))
    is_long = pl.col("characters") >= MIN_COPY_CHARACTERS
    records = (
        notes.unique(["subject_id", "digest"])
        .group_by("subject_id", "split")
        .agg(pl.sum("characters"), pl.col("digest").hash().bitwise_xor())
    )
    is_copy = pl.col("subject_id").is_in(records.filter(is_long, _in_earlier_split())["subject_id"].implode())
    tests = {
        NoteReason.COPIED_PATIENT: is_copy,
        NoteReason.COPIED_TEXT: is_long
        & _in_earlier_split()
        & (pl.n_unique("subject_id").over("digest") <= MAX_PATIENTS_PER_COPY),
    }
    return (
        counts.exclude(patients, "patients", {PatientReason.COPY: is_copy}),
        counts.exclude(notes, "notes", tests),
    )


def shared_texts(notes: pl.DataFrame) -> pl.DataFrame:
    """For each split, its notes whose text also stands in another split, and the patients who have one."""
    marked = notes.with_columns(is_shared=pl.col("split").n_unique().over("digest") > 1)
    by_split = marked.group_by("split").agg(
        notes=pl.len(),
        shared_notes=pl.sum("is_shared"),
        patients=pl.n_unique("subject_id"),
        patients_with_shared_notes=pl.col("subject_id").filter("is_shared").n_unique(),
    )
    return by_split.sort(pl.col("split").cast(pl.Enum(SPLITS)))


def _in_earlier_split() -> pl.Expr:
    order = pl.col("split").cast(pl.Enum(SPLITS)).to_physical()
    return order > order.min().over("digest")


def _lengths(texts: Path) -> pl.Series:
    with pq.ParquetFile(texts) as file:
        batches = file.iter_batches(NOTES_PER_READ)
        return pl.concat(pl.Series(batch["sentences"]).str.len_chars().cast(pl.Int64) for batch in batches)
