"""Keep a text that a model has learnt from out of the splits that judge it."""

from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from repbench.notes.tally import Tally
from repbench.sources.layout import SPLITS

# About 50 words. Shorter texts, such as "No acute change", recur by chance.
LONG_CHARACTERS = 300
# A note that more patients have is a form, which says nothing of any one of them.
MOST_PATIENTS_OF_A_COPY = 10
NOTES_PER_READ = 2048


def without_copies(
    patients: pl.DataFrame, notes: pl.DataFrame, texts: Path, tally: Tally
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A copied patient or a long copied note stays only in the first of train, tuning and held_out that has it."""
    notes = notes.with_columns(characters=_lengths(texts).gather(notes["note"]))
    is_long = pl.col("characters") >= LONG_CHARACTERS
    records = (
        notes.unique(["subject_id", "digest"])
        .group_by("subject_id", "split")
        .agg(pl.sum("characters"), pl.col("digest").hash().bitwise_xor())
    )
    is_copy = pl.col("subject_id").is_in(records.filter(is_long, _in_earlier_split())["subject_id"].implode())
    reasons = {
        "of a copied patient": is_copy,
        "a long text that an earlier split has": is_long
        & _in_earlier_split()
        & (pl.n_unique("subject_id").over("digest") <= MOST_PATIENTS_OF_A_COPY),
    }
    return (
        tally.without(patients, "patients", {"the same notes as a patient of an earlier split": is_copy}),
        tally.without(notes, "notes", reasons),
    )


def shared_texts(notes: pl.DataFrame) -> pl.DataFrame:
    """For each split, its notes whose text also stands in another split, and the patients who have one."""
    marked = notes.with_columns(is_shared=pl.col("split").n_unique().over("digest") > 1)
    counts = marked.group_by("split").agg(
        notes=pl.len(),
        shared_notes=pl.sum("is_shared"),
        patients=pl.n_unique("subject_id"),
        patients_with_shared_notes=pl.col("subject_id").filter("is_shared").n_unique(),
    )
    return counts.sort(pl.col("split").cast(pl.Enum(SPLITS)))


def _in_earlier_split() -> pl.Expr:
    order = pl.col("split").cast(pl.Enum(SPLITS)).to_physical()
    return order > order.min().over("digest")


def _lengths(texts: Path) -> pl.Series:
    with pq.ParquetFile(texts) as file:
        batches = file.iter_batches(NOTES_PER_READ)
        return pl.concat(pl.Series(batch["sentences"]).str.len_chars().cast(pl.Int64) for batch in batches)
