"""Choose a task's patients, and the notes that its models may read."""

import logging
import tempfile
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

import polars as pl

from repbench.config.notes import NotesTask
from repbench.errors import RepbenchError
from repbench.files import whole
from repbench.frames import read_frame, write_frame, write_table
from repbench.notes import corpus
from repbench.notes.examples import LABELS, NOTES
from repbench.notes.labels import death_labels, own_labels, phenotype_labels
from repbench.notes.tally import KEPT, Tally
from repbench.sources.layout import SPLITS
from repbench.sources.note_tables import read_diagnoses, read_note_labels

log = logging.getLogger(__name__)

COUNTS, DUPLICATES = "counts.csv", "duplicates.csv"


def write_task(
    task: NotesTask,
    phenotypes: Mapping[str, str],
    cut_hours: float | None,
    source: tuple[str, Mapping[str, Path]],
    corpus_folder: Path,
    folder: Path,
    data_name: str,
) -> None:
    """`source` is the kind of notes and their files. `phenotypes` gives the ICD-9 code of each outcome."""
    (kind, files), tally = source, Tally()
    patients = read_frame(corpus_folder / corpus.PATIENTS, "note_patients")
    with whole(folder) as partial:
        partial.mkdir()
        with tempfile.TemporaryDirectory(dir=partial) as scratch:
            if task.labels == "death":
                labels = death_labels(patients)
            elif task.labels == "phenotypes":
                diagnoses = read_diagnoses(kind, files, Path(scratch))
                patients, labels = phenotype_labels(patients, diagnoses, phenotypes, tally)
            else:
                rows = read_note_labels(files["labels"], Path(scratch))
                labels = own_labels(patients, rows, task.outcomes, files["labels"], tally)
        reasons = {"no label": _not_among(labels)}
        if cut_hours:
            reasons["the stay ended before the cut"] = _end() < pl.col("admitted") + timedelta(hours=cut_hours)
        patients = tally.without(patients, "patients", reasons)
        notes = _readable(read_frame(corpus_folder / corpus.NOTES, "note_index"), patients, task, cut_hours, tally)
        patients = tally.without(patients, "patients", {"no note is left": _not_among(notes)})
        tally.add("patients", KEPT, len(patients))
        tally.add("notes", KEPT, len(notes))
        if patients.is_empty():
            raise RepbenchError(
                f"The task {folder.name} has no patient in {data_name}: {tally.summary()}. Check notes_cut_hours, or "
                "take the task out of the experiment's tasks."
            )
        log.info("%s", tally.summary())
        labels = labels.join(patients, on="subject_id", maintain_order="left")
        labels = labels.select("subject_id", "admission_id", "split", "outcome", pl.col("value").cast(pl.Float64))
        write_frame(labels, partial / LABELS, "note_labels", data_name)
        write_frame(notes.select("subject_id", "note", "time"), partial / NOTES, "task_notes", data_name)
        write_table(tally.table(), partial / COUNTS, data_name)
        write_table(shared_texts(notes), partial / DUPLICATES, data_name)


def _not_among(rows: pl.DataFrame) -> pl.Expr:
    return ~pl.col("subject_id").is_in(rows["subject_id"].unique().implode())


def _end() -> pl.Expr:
    return pl.min_horizontal("discharged", "death_time")


def _readable(
    notes: pl.DataFrame, patients: pl.DataFrame, task: NotesTask, cut_hours: float | None, tally: Tally
) -> pl.DataFrame:
    """In the order in which they are read. Notes of one time keep the source's order, and those of none come last."""
    time = pl.col("time")
    reasons = {"patient not in the task": pl.col("split").is_null()}
    if task.labels == "death":
        reasons |= {
            "a discharge summary": pl.col("is_discharge"),
            "no time": time.is_null(),
            "after death or discharge": time > _end(),
        }
    else:
        reasons["after the day of discharge"] = time.dt.date() > pl.col("discharged").dt.date()
    if task.discharge_summary_only:
        reasons["not a discharge summary"] = ~pl.col("is_discharge")
    if cut_hours:
        is_late = pl.max_horizontal(time, "stored") > pl.col("admitted") + timedelta(hours=cut_hours)
        reasons |= {"no time": time.is_null(), "stored after the cut": is_late}
    kept = tally.without(notes.join(patients, on="subject_id", how="left"), "notes", reasons)
    if cut_hours:
        tally.add("notes", "among those kept: no storetime, so cut by their own time", kept["stored"].null_count())
    return kept.sort("subject_id", "time", "note", nulls_last=True)


def shared_texts(notes: pl.DataFrame) -> pl.DataFrame:
    """For each split, its notes whose text also stands in another split, and the patients who have one."""
    marked = notes.with_columns(is_shared=pl.col("split").n_unique().over("digest") > 1)
    counts = marked.group_by("split").agg(
        notes=pl.len(),
        shared_notes=pl.sum("is_shared"),
        patients=pl.n_unique("subject_id"),
        patients_with_shared_notes=pl.col("subject_id").filter("is_shared").n_unique(),
    )
    if shared := counts["shared_notes"].sum():
        log.warning("Warning: %s notes have a text that also stands in another split. See duplicates.csv", shared)
    return counts.sort(pl.col("split").cast(pl.Enum(SPLITS)))
