"""The notes that were written by the cut of an admission of the event benchmark, and their leakage audit."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from repbench import storage
from repbench.cohort.linking import link
from repbench.errors import RepbenchError
from repbench.files import StrPath, whole
from repbench.notes.tally import KEPT, Tally
from repbench.notes.text import sentence_lines
from repbench.sources.note_tables import note_batches

log = logging.getLogger(__name__)

SCHEMA = pa.schema({"admission_id": pa.int64(), "text": pa.large_string()})
AUDITED_PATIENTS = 300
AT_MIDNIGHT = "among those kept: charted at midnight, which may stand for any time of that day"


@dataclass(frozen=True)
class EarlyNotes:
    stays: pl.DataFrame
    admissions: pl.DataFrame
    window: timedelta

    def among(self, notes: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        """A note joins an admission by its `source_id`, or by its time where either side has no ids."""
        notes = tally.without(
            notes, "notes", {"flagged as an error": pl.col("is_error"), "no time": pl.col("time").is_null()}
        )
        stays = self.stays.join(notes, on="subject_id", how="semi")
        by_id = pl.col("source_id").is_not_null() & bool(self.stays["source_id"].count())
        linked = pl.concat([link(notes.filter(by_id), stays, True), link(notes.filter(~by_id), stays, False)])
        linked = linked.join(self.admissions.select("admission_id", "admitted"), on="admission_id", how="left")
        reasons = {
            "in no admission of the cohort": pl.col("admitted").is_null(),
            "a discharge summary": pl.col("is_discharge"),
            "charted or stored after the cut": self._is_late(),
            "blank, or without a word": pl.col("text") == "",
        }
        kept = tally.without(linked.with_columns(text=sentence_lines(pl.col("text"))), "notes", reasons)
        tally.add("notes", KEPT, len(kept))
        tally.add("notes", "among those kept: no storetime, so cut by their own time", kept["stored"].null_count())
        at_midnight = (kept["time"] == kept["time"].dt.truncate("1d")).sum()
        tally.add("notes", AT_MIDNIGHT, int(at_midnight))
        return kept.select(SCHEMA.names)

    def _is_late(self) -> pl.Expr:
        return pl.max_horizontal("time", "stored") > pl.col("admitted") + self.window

    def audit(self, notes: pl.DataFrame, sample: pl.DataFrame) -> None:
        """Rewrite every note after each sampled admission's cut, plant more, and see that none of it is read."""
        cuts, cut = sample.select("subject_id", cut=pl.col("admitted") + self.window), pl.col("cut")
        is_future = (pl.col("time") > cut) | (pl.col("stored") > cut) | pl.col("is_discharge")
        rewritten = notes.join(cuts, on="subject_id").with_columns(
            text=pl.when(is_future).then(pl.lit("Later")).otherwise("text")
        )
        model = sample.select("subject_id", "source_id").join(cuts, on="subject_id")
        model = model.with_columns(time=cut, stored=cut, is_discharge=False, is_error=False, text=pl.lit("Planted"))
        just_after = cut + timedelta(microseconds=1)
        changes = [{"time": just_after}, {"stored": just_after}, {"is_discharge": pl.lit(True)}]
        rewritten = pl.concat([rewritten, *(model.with_columns(**change) for change in changes)], how="diagonal")
        before, after = (
            self.among(rows, Tally()).join(sample, on="admission_id", how="semi").sort(pl.all())
            for rows in (notes, rewritten.drop("cut"))
        )
        if not before.equals(after):
            raise RepbenchError(
                "Leakage audit of the notes: those read by the cut changed when the later ones were rewritten. "
                "Report it as a fault in repbench."
            )
        log.info("The leakage audit passed on %s admissions", len(sample))


def write_early_notes(
    early: EarlyNotes, kind: str, files: Mapping[str, Path], path: StrPath, data_name: str
) -> pl.DataFrame:
    """Returns the counts of what was kept and left out."""
    shuffled = early.admissions.sample(fraction=1, shuffle=True, seed=0)
    sample = shuffled.unique("subject_id", keep="first", maintain_order=True).head(AUDITED_PATIENTS)
    tally, audited, with_notes = Tally(), [], set[int]()
    schema = storage.stamped(SCHEMA.empty_table(), "early_notes", data_name).schema
    with whole(path) as partial:
        with tempfile.TemporaryDirectory(dir=partial.parent) as scratch, pq.ParquetWriter(partial, schema) as writer:
            for batch in note_batches(kind, files, Path(scratch)):
                # A table of notes has no admission ids, and repeats the patient's in their place.
                notes = batch.with_columns(source_id=pl.when(kind != "table").then("admission_id")).drop(
                    "admission_id", "split"
                )
                audited.append(notes.join(sample, on="subject_id", how="semi"))
                if len(kept := early.among(notes, tally)):
                    writer.write_table(kept.to_arrow().cast(schema))
                    with_notes.update(kept["admission_id"])
        tally.add("admissions", "left out: no note by the cut", len(early.admissions) - len(with_notes))
        tally.add("admissions", KEPT, len(with_notes))
        if with_notes.isdisjoint(early.admissions.filter(split="train")["admission_id"]):
            raise RepbenchError(
                f"No training admission has a note by the cut: {tally.summary()}. "
                "Give notes of the same patients as data, with their times."
            )
        if 2 * tally.counts["notes", AT_MIDNIGHT] > tally.counts["notes", KEPT]:
            log.warning(
                "Warning: most notes are charted at midnight. If those are dates, later notes of the cut's day are "
                "read. Write them without a time, so that they count as the end of their day."
            )
        early.audit(pl.concat(audited), sample)
    log.info("%s", tally.summary())
    return tally.table()
