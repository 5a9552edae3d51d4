"""Choose a task's patients, and the notes that its models may read."""

import logging
import tempfile
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

import polars as pl

from repbench.config.notes import MORTALITY_HOURS, NotesTask
from repbench.errors import RepbenchError
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame, write_frame, write_table
from repbench.notes import corpus
from repbench.notes.copies import shared_texts, without_copies
from repbench.notes.examples import LABELS, NOTES
from repbench.notes.labels import death_labels, own_labels, phenotype_labels
from repbench.notes.tally import KEPT, Tally
from repbench.notes.times import known_at, with_death_bounds, without_placeholders
from repbench.sources.clock import end_of_day
from repbench.sources.notes.tables import read_diagnoses, read_note_labels
from repbench.sources.reading import AS_GIVEN, SourceReading

log = logging.getLogger(__name__)

COUNTS, DUPLICATES = "counts.csv", "duplicates.csv"
SUMMARY = "a discharge summary"


def write_task(
    task: NotesTask,
    phenotypes: Mapping[str, str],
    cut_hours: float | None,
    source: tuple[str, Mapping[str, Path]],
    corpus_folder: Path,
    folder: Path,
    data_name: str,
    whole_stay: bool = False,
    reading: SourceReading = AS_GIVEN,
) -> None:
    """`source` is the kind of notes and their files. `phenotypes` gives the ICD-9 code of each outcome.

    Mortality has a prediction time even without `cut_hours`, unless `whole_stay` asks for the published protocol.
    """
    (kind, files), tally = source, Tally()
    if task.labels == "death" and not whole_stay:
        cut_hours = cut_hours or MORTALITY_HOURS
    cut = pl.col("admitted") + timedelta(hours=cut_hours) if cut_hours else None
    patients, notes = _read_corpus(corpus_folder, kind, tally, reading.time_zone)
    with atomic_write(folder) as partial:
        partial.mkdir()
        with tempfile.TemporaryDirectory(dir=partial) as scratch:
            if task.labels == "death":
                labels = death_labels(patients)
            elif task.labels == "phenotypes":
                diagnoses = read_diagnoses(kind, files, Path(scratch), reading.encoding)
                patients, labels = phenotype_labels(patients, diagnoses, phenotypes, tally)
            else:
                rows = read_note_labels(files["labels"], Path(scratch), reading.encoding)
                labels = own_labels(patients, rows, task.outcomes, files["labels"], tally)
        patients = tally.without(patients, "patients", {"no label": _not_among(labels), **_not_at_risk(task, cut)})
        notes = _readable(notes, patients, task, cut, tally)
        patients, notes = without_copies(patients, notes, corpus_folder / corpus.TEXTS, tally)
        patients = tally.without(patients, "patients", {"no note is left": _not_among(notes)})
        tally.add("patients", KEPT, len(patients))
        tally.add("notes", KEPT, len(notes))
        if cut is not None:
            tally.add("notes", "among those kept: no storetime, so cut by their own time", notes["stored"].null_count())
        if patients.is_empty():
            fix = "Check notes_cut_hours, or take the task out of the experiment's tasks"
            if task.labels == "file" and tally.counts["notes", f"left out: {SUMMARY}"]:
                fix = (
                    "A discharge summary may state the outcome. If these can't, set "
                    f"notes_tasks.{folder.name}.discharge_summaries to true"
                )
            raise RepbenchError(f"The task {folder.name} has no patient in {data_name}: {tally.summary()}. {fix}.")
        log.info("%s", tally.summary())
        labels = labels.join(patients, on="subject_id", maintain_order="left")
        labels = labels.select("subject_id", "admission_id", "split", "outcome", pl.col("value").cast(pl.Float64))
        write_frame(labels, partial / LABELS, "note_labels", data_name)
        write_frame(notes.select("subject_id", "note", "time"), partial / NOTES, "task_notes", data_name)
        write_table(tally.table(), partial / COUNTS, data_name)
        write_table(shared_texts(notes), partial / DUPLICATES, data_name)


def _not_among(rows: pl.DataFrame) -> pl.Expr:
    return ~pl.col("subject_id").is_in(rows["subject_id"].unique().implode())


def _read_corpus(folder: Path, kind: str, tally: Tally, zone: str | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The patients and their notes, with no placeholder among their times."""
    patients = read_frame(folder / corpus.PATIENTS, "note_patients")
    notes = read_frame(folder / corpus.NOTES, "note_index")
    if kind == "table":
        notes = without_placeholders(notes, tally, admitted=None)
        # A table's stay begins with the first note, which may have been a placeholder.
        firsts = notes.group_by("subject_id").agg(admitted=pl.min("time"))
        patients = patients.drop("admitted").join(firsts, on="subject_id", maintain_order="left")
    else:
        notes = notes.join(patients.select("subject_id", "admitted"), on="subject_id", maintain_order="left")
        notes = without_placeholders(notes, tally, pl.col("admitted")).drop("admitted")
    patients = with_death_bounds(patients, zone)
    return patients.with_columns(last_day_ends=end_of_day(patients["discharged"], zone)), notes


def _not_at_risk(task: NotesTask, cut: pl.Expr | None) -> dict[str, pl.Expr]:
    if cut is None:
        return {}
    if task.labels != "death":
        return {"the stay ended before the cut": pl.min_horizontal("discharged", "death_by") < cut}
    return {
        "dead by the prediction time": pl.col("death_by") <= cut,
        "discharged by the prediction time": pl.col("discharged") <= cut,
        "dead, with no time of death or discharge": pl.col("died") & pl.col("death_by").is_null(),
    }


def _readable(
    notes: pl.DataFrame, patients: pl.DataFrame, task: NotesTask, cut: pl.Expr | None, tally: Tally
) -> pl.DataFrame:
    """In the order in which they are read. Notes of one time keep the source's order, and those of none come last."""
    time = pl.col("time")
    reasons = {"patient not in the task": pl.col("split").is_null()}
    if not task.reads_summaries:
        reasons[SUMMARY] = pl.col("is_discharge")
    if task.labels == "death":
        reasons["no time"] = time.is_null()
        reasons["after death or discharge"] = time > pl.min_horizontal("discharged", "death_from")
        if cut is not None:
            reasons["stored after the death"] = known_at() > pl.col("death_from")
    else:
        reasons["after the day of discharge"] = time.dt.truncate("1s") > pl.col("last_day_ends")
    if task.discharge_summary_only:
        reasons["not a discharge summary"] = ~pl.col("is_discharge")
    if cut is not None:
        reasons |= {"no time": time.is_null(), "stored after the cut": known_at() > cut}
    kept = tally.without(notes.join(patients, on="subject_id", how="left"), "notes", reasons)
    return kept.sort("subject_id", "time", "note", nulls_last=True)
