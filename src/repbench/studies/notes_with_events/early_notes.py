"""Choose the notes that were written by each admission's prediction time, and audit that choice for leakage."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from repbench.checks.audit_sample import one_per_patient
from repbench.cohort.linking import link_by_id, link_by_time
from repbench.config.encoding import UTF8
from repbench.config.patterns import matching
from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import StrPath, atomic_write
from repbench.notes.exclusion_reasons import NoteReason
from repbench.notes.text import sentence_lines
from repbench.notes.times import known_at, with_death_bounds, without_placeholders
from repbench.sources import layout
from repbench.sources.clock import Clock
from repbench.sources.exclusions import KEPT, Kept, RowCounts
from repbench.sources.notes.tables import note_batches

log = logging.getLogger(__name__)

SCHEMA = pa.schema({"admission_id": pa.int64(), "text": pa.large_string()})
AUDITED_PATIENTS = 300


class EarlyReason(StrEnum):
    """Why a note, or an admission, is left out of this study."""

    NOT_IN_COHORT = "left out: in no admission of the cohort"
    AFTER_DEATH = "left out: charted or stored after the death"
    TOO_LATE = "left out: charted or stored after the prediction time"
    NO_NOTE = "left out: no note by the prediction time"


def with_recorded_deaths(admissions: pl.DataFrame, meds: Path, patterns: Sequence[str]) -> pl.DataFrame:
    """Add `death_from`: the earliest that the patient may have died in this stay. `patterns` are the codes of death."""
    is_death = pl.col("code").is_in(matching(layout.read_codes(meds), patterns))
    description = layout.read_description(meds)
    scans = (layout.scan_shard(meds, shard) for shard in range(description["shards"]))
    deaths = pl.concat(scan.filter(is_death).select("subject_id", death_time="time").collect() for scan in scans)
    stays = admissions.select("subject_id", "admission_id", "admitted", "discharged", "died")
    bounds = with_death_bounds(stays.join(deaths, on="subject_id", how="left"), description["time_zone"])
    earliest = bounds.group_by("admission_id").agg(pl.min("death_from"))
    return admissions.join(earliest, on="admission_id", maintain_order="left")


@dataclass(frozen=True)
class EarlyNotes:
    """Filters notes down to those that were known within `window` of an admission, while the patient was alive."""

    stays: pl.DataFrame
    admissions: pl.DataFrame  # As `with_recorded_deaths` gives them.
    window: timedelta

    def filter(self, notes: pl.DataFrame, counts: RowCounts) -> pl.DataFrame:
        """The early ones of `notes`. A note joins an admission by its `source_id`, or by time if either has none."""
        notes = counts.exclude(
            notes, "notes", {NoteReason.ERROR: pl.col("is_error"), NoteReason.NO_TIME: pl.col("time").is_null()}
        )
        stays = self.stays.join(notes, on="subject_id", how="semi")
        by_id = pl.col("source_id").is_not_null() & bool(self.stays["source_id"].count())
        linked = pl.concat([link_by_id(notes.filter(by_id), stays), link_by_time(notes.filter(~by_id), stays)])
        times = self.admissions.select("admission_id", "admitted", "death_from")
        linked = without_placeholders(linked.join(times, on="admission_id", how="left"), counts, pl.col("admitted"))
        reasons = {
            EarlyReason.NOT_IN_COHORT: pl.col("admitted").is_null(),
            NoteReason.SUMMARY: pl.col("is_discharge"),
            NoteReason.NO_TIME: pl.col("time").is_null(),
            EarlyReason.AFTER_DEATH: self._is_after_death(),
            EarlyReason.TOO_LATE: self._is_late(),
            NoteReason.BLANK: pl.col("text") == "",
        }
        kept = counts.exclude(linked.with_columns(text=sentence_lines(pl.col("text"))), "notes", reasons)
        counts.add_rows("notes", KEPT, kept)
        unstored = kept.filter(pl.col("stored").is_null())
        counts.add_rows("notes", NoteReason.KEPT_WITHOUT_STORETIME, unstored)
        counts.add_rows("notes", Kept.DATED, kept.filter("is_dated"))
        return kept.select(SCHEMA.names)

    def _is_late(self) -> pl.Expr:
        return known_at() > pl.col("admitted") + self.window

    def _is_after_death(self) -> pl.Expr:
        return known_at() > pl.col("death_from")

    def audit(self, notes: pl.DataFrame, sample: pl.DataFrame) -> None:
        """Rewrite the sample's notes after the prediction time or the death, add more, and raise if any is read."""
        deadlines = sample.select(
            "subject_id", deadline=pl.min_horizontal(pl.col("admitted") + self.window, "death_from")
        )
        deadline = pl.col("deadline")
        is_future = (pl.col("time") > deadline) | (pl.col("stored") > deadline) | pl.col("is_discharge")
        rewritten = notes.join(deadlines, on="subject_id").with_columns(
            text=pl.when(is_future).then(pl.lit("Later")).otherwise("text")
        )
        template = sample.select("subject_id", "source_id").join(deadlines, on="subject_id")
        template = template.with_columns(
            time=deadline, stored=deadline, is_discharge=False, is_error=False, text=pl.lit("Planted")
        )
        just_after = deadline + timedelta(microseconds=1)
        changes = [{"time": just_after}, {"stored": just_after}, {"is_discharge": pl.lit(True)}]
        rewritten = pl.concat([rewritten, *(template.with_columns(**change) for change in changes)], how="diagonal")
        before, after = (
            self.filter(rows, RowCounts()).join(sample, on="admission_id", how="semi").sort(pl.all())
            for rows in (notes, rewritten.drop("deadline"))
        )
        if not before.equals(after):
            raise RepbenchError(
                "Leakage audit of the notes: the early ones changed when the later ones were rewritten. "
                "Report it as a fault in repbench."
            )
        log.info("The leakage audit passed on %s admissions", len(sample))


def write_early_notes(
    early: EarlyNotes,
    kind: str,
    files: Mapping[str, Path],
    path: StrPath,
    data_name: str,
    clock: Clock,
    encoding: str = UTF8,
) -> pl.DataFrame:
    """Write the early notes to `path`, and return the counts of what was kept and left out. `clock` is the events'."""
    sample = one_per_patient(early.admissions).head(AUDITED_PATIENTS)
    counts, audited, with_notes = RowCounts(), [], set[int]()
    schema = storage.stamped(SCHEMA.empty_table(), "early_notes", data_name).schema
    with atomic_write(path) as partial:
        with tempfile.TemporaryDirectory(dir=partial.parent) as scratch, pq.ParquetWriter(partial, schema) as writer:
            for batch in note_batches(kind, files, Path(scratch), clock, encoding):
                # A table of notes has no admission ids, and repeats the patient's in their place.
                source_id = pl.when(kind != "table").then("admission_id")
                notes = batch.with_columns(source_id=source_id).drop("admission_id", "split")
                audited.append(notes.join(sample, on="subject_id", how="semi"))
                if len(kept := early.filter(notes, counts)):
                    writer.write_table(kept.to_arrow().cast(schema))
                    with_notes.update(kept["admission_id"])
        without_notes = {EarlyReason.NO_NOTE: ~pl.col("admission_id").is_in(list(with_notes))}
        counts.add_rows("admissions", KEPT, counts.exclude(early.admissions, "admissions", without_notes))
        if with_notes.isdisjoint(early.admissions.filter(split="train")["admission_id"]):
            raise RepbenchError(
                f"No training admission has a note by the prediction time: {counts.summary()}. "
                "Give notes of the same patients as data, with their times."
            )
        early.audit(pl.concat(audited), sample)
    log.info("%s", counts.summary())
    return counts.table_with_patients()
