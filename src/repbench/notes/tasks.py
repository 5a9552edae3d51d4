"""Choose a task's patients, label them, and choose the notes that its models may read."""

import difflib
import logging
import tempfile
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from repbench.config import limits
from repbench.config.notes import MORTALITY_HOURS, NotesTask
from repbench.errors import RepbenchError
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame, write_frame, write_table
from repbench.io.schemas import MACRO
from repbench.notes import corpus
from repbench.notes.examples import LABELS, NOTES
from repbench.notes.exclusion_reasons import LabelReason, NoteReason, PatientReason
from repbench.notes.times import known_at, with_death_bounds, without_placeholders
from repbench.sources.clock import end_of_day
from repbench.sources.exclusions import KEPT, RowCounts
from repbench.sources.layout import SPLITS
from repbench.sources.notes.tables import read_diagnoses, read_note_labels
from repbench.sources.reading import DEFAULT_READING, SourceReading

log = logging.getLogger(__name__)

COUNTS, DUPLICATES = "counts.csv", "duplicates.csv"
# About 50 words. Shorter texts, such as "No acute change", recur by chance.
MIN_COPY_CHARACTERS = 300
# A note that more patients have is a form, which says nothing of any one of them.
MAX_PATIENTS_PER_COPY = 10
NOTES_PER_READ = 2048


def write_task(
    task: NotesTask,
    phenotypes: Mapping[str, str],
    cut_hours: float | None,
    source: tuple[str, Mapping[str, Path]],
    corpus_folder: Path,
    folder: Path,
    data_name: str,
    whole_stay: bool = False,
    reading: SourceReading = DEFAULT_READING,
) -> None:
    """Write a task's labels, the notes that it reads, and its counts.

    `source` is the kind of notes and their files. `phenotypes` gives the ICD-9 code of each outcome.
    Mortality has a prediction time even without `cut_hours`, unless `whole_stay` asks for the published protocol.
    """
    (kind, files), counts = source, RowCounts()
    if task.labels == "death" and not whole_stay:
        cut_hours = cut_hours or MORTALITY_HOURS
    prediction_time = pl.col("admitted") + timedelta(hours=cut_hours) if cut_hours else None
    patients, notes = _read_corpus(corpus_folder, kind, counts, reading.time_zone)
    with atomic_write(folder) as partial:
        partial.mkdir()
        with tempfile.TemporaryDirectory(dir=partial) as scratch:
            if task.labels == "death":
                labels = patients.select("subject_id", outcome=pl.lit("mortality"), value="died").drop_nulls()
            elif task.labels == "phenotypes":
                diagnoses = read_diagnoses(kind, files, Path(scratch), reading.encoding)
                patients, labels = _phenotype_labels(patients, diagnoses, phenotypes, counts)
            else:
                rows = read_note_labels(files["labels"], Path(scratch), reading.encoding)
                labels = _file_labels(patients, rows, task.outcomes, files["labels"], counts)
        tests = {PatientReason.NO_LABEL: corpus.not_among(labels), **_not_at_risk(task, prediction_time)}
        patients = counts.exclude(patients, "patients", tests)
        notes = _readable_notes(notes, patients, task, prediction_time, counts)
        patients, notes = _without_copies(patients, notes, corpus_folder / corpus.TEXTS, counts)
        patients = counts.exclude(patients, "patients", {PatientReason.NO_NOTE_LEFT: corpus.not_among(notes)})
        counts.add("patients", KEPT, len(patients))
        counts.add("notes", KEPT, len(notes))
        if prediction_time is not None:
            counts.add("notes", NoteReason.KEPT_WITHOUT_STORETIME, notes["stored"].null_count())
        if patients.is_empty():
            fix = "Check notes_cut_hours, or take the task out of the experiment's tasks"
            if task.labels == "file" and counts.rows["notes", NoteReason.SUMMARY]:
                fix = (
                    "A discharge summary may state the outcome. If these can't, set "
                    f"notes_tasks.{folder.name}.discharge_summaries to true"
                )
            raise RepbenchError(f"The task {folder.name} has no patient in {data_name}: {counts.summary()}. {fix}.")
        log.info("%s", counts.summary())
        labels = labels.join(patients, on="subject_id", maintain_order="left")
        labels = labels.select("subject_id", "admission_id", "split", "outcome", pl.col("value").cast(pl.Float64))
        write_frame(labels, partial / LABELS, "note_labels", data_name)
        write_frame(notes.select("subject_id", "note", "time"), partial / NOTES, "task_notes", data_name)
        write_table(counts.table(), partial / COUNTS, data_name)
        write_table(_shared_texts(notes), partial / DUPLICATES, data_name)


def _read_corpus(folder: Path, kind: str, counts: RowCounts, zone: str | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The patients and their notes, with no placeholder among their times."""
    patients = read_frame(folder / corpus.PATIENTS, "note_patients")
    notes = read_frame(folder / corpus.NOTES, "note_index")
    if kind == "table":
        notes = without_placeholders(notes, counts, admitted=None)
        # A table's stay begins with the first note, which may have been a placeholder.
        first_times = notes.group_by("subject_id").agg(admitted=pl.min("time"))
        patients = patients.drop("admitted").join(first_times, on="subject_id", maintain_order="left")
    else:
        notes = notes.join(patients.select("subject_id", "admitted"), on="subject_id", maintain_order="left")
        notes = without_placeholders(notes, counts, pl.col("admitted")).drop("admitted")
    patients = with_death_bounds(patients, zone)
    return patients.with_columns(last_day_ends=end_of_day(patients["discharged"], zone)), notes


def _phenotype_labels(
    patients: pl.DataFrame, diagnoses: pl.DataFrame, codes: Mapping[str, str], counts: RowCounts
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The patients whose diagnoses are known in ICD-9, and their labels. No other is taken for a negative."""
    has_code = {f"has {name}": (pl.col("code") == code).any() for name, code in codes.items()}
    coded = diagnoses.group_by("admission_id").agg(pl.col("is_icd9").all(), **has_code)
    tests = {PatientReason.NO_DIAGNOSIS: pl.col("is_icd9").is_null(), PatientReason.ICD_10: ~pl.col("is_icd9")}
    known = counts.exclude(patients.join(coded, on="admission_id", how="left"), "patients", tests)
    labels = [known.select("subject_id", outcome=pl.lit(name), value=f"has {name}") for name in codes]
    return known.select(patients.columns), pl.concat(labels)


def _file_labels(
    patients: pl.DataFrame, rows: pl.DataFrame, outcomes: Sequence[str] | None, path: Path, counts: RowCounts
) -> pl.DataFrame:
    """The labels in the user's file, in order of outcome."""
    complete = counts.exclude(rows, "labels", {LabelReason.EMPTY_CELL: pl.any_horizontal(pl.all().is_null())})
    names = complete["outcome"].unique()
    if not len(names):
        raise RepbenchError(f"{path} has no complete row. Give each a subject_id, an outcome and a value of 0 or 1.")
    if len(names) > limits.NOTE_OUTCOMES and not outcomes:
        raise RepbenchError(f"{path} has over {limits.NOTE_OUTCOMES:,} outcomes. List fewer in the task's outcomes.")
    if unknown := [name for name in outcomes or () if name not in names]:
        # The column may hold anything, so no more of it is shown than a near spelling of the config's own word.
        close = difflib.get_close_matches(unknown[0], names.to_list(), n=1, cutoff=0.8)
        fix = f"Did you mean {close[0]}?" if close else "Write the task's outcomes as its column outcome does."
        raise RepbenchError(f"{path} has no outcome {unknown[0]}. {fix}")
    if MACRO in names:
        raise RepbenchError(f"{path} has an outcome called {MACRO}, which is our name for their mean. Rename it.")
    tests = {
        LabelReason.OTHER_OUTCOME: ~pl.col("outcome").is_in(list(outcomes or names)),
        LabelReason.REPEATED: ~pl.struct(pl.all()).is_first_distinct(),
        LabelReason.NO_USABLE_NOTE: corpus.not_among(patients),
    }
    labels = counts.exclude(complete, "labels", tests)
    if labels.is_empty():
        raise RepbenchError(
            f"No subject_id in {path} is that of a patient with a usable note. Write the ids as the notes do."
        )
    if labels.select("subject_id", "outcome").is_duplicated().any():
        raise RepbenchError(f"{path} gives a patient both 0 and 1 for one outcome. Keep one row for each.")
    return labels.sort(pl.col("outcome").cast(pl.Enum(list(outcomes or names.sort()))))


def _not_at_risk(task: NotesTask, prediction_time: pl.Expr | None) -> dict[PatientReason, pl.Expr]:
    """The tests that leave out a patient whose outcome is settled by the prediction time."""
    if prediction_time is None:
        return {}
    if task.labels != "death":
        return {PatientReason.STAY_ENDED: pl.min_horizontal("discharged", "death_by") < prediction_time}
    return {
        PatientReason.ALREADY_DEAD: pl.col("death_by") <= prediction_time,
        PatientReason.ALREADY_DISCHARGED: pl.col("discharged") <= prediction_time,
        PatientReason.UNTIMED_DEATH: pl.col("died") & pl.col("death_by").is_null(),
    }


def _readable_notes(
    notes: pl.DataFrame, patients: pl.DataFrame, task: NotesTask, prediction_time: pl.Expr | None, counts: RowCounts
) -> pl.DataFrame:
    """The notes that a model may read, in order. Ties keep the source's order, and notes without a time come last."""
    time = pl.col("time")
    tests = {NoteReason.NOT_IN_TASK: pl.col("split").is_null()}
    if not task.reads_summaries:
        tests[NoteReason.SUMMARY] = pl.col("is_discharge")
    if task.labels == "death":
        tests[NoteReason.NO_TIME] = time.is_null()
        tests[NoteReason.AFTER_STAY] = time > pl.min_horizontal("discharged", "death_from")
        if prediction_time is not None:
            tests[NoteReason.STORED_AFTER_DEATH] = known_at() > pl.col("death_from")
    else:
        tests[NoteReason.AFTER_LAST_DAY] = time.dt.truncate("1s") > pl.col("last_day_ends")
    if task.discharge_summary_only:
        tests[NoteReason.NOT_SUMMARY] = ~pl.col("is_discharge")
    if prediction_time is not None:
        tests |= {NoteReason.NO_TIME: time.is_null(), NoteReason.STORED_TOO_LATE: known_at() > prediction_time}
    kept = counts.exclude(notes.join(patients, on="subject_id", how="left"), "notes", tests)
    return kept.sort("subject_id", "time", "note", nulls_last=True)


def _without_copies(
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
    is_template = pl.n_unique("subject_id").over("digest") > MAX_PATIENTS_PER_COPY
    tests = {NoteReason.COPIED_PATIENT: is_copy, NoteReason.COPIED_TEXT: is_long & _in_earlier_split() & ~is_template}
    patients = counts.exclude(patients, "patients", {PatientReason.COPY: is_copy})
    return patients, counts.exclude(notes, "notes", tests)


def _shared_texts(notes: pl.DataFrame) -> pl.DataFrame:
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
    """Whether an earlier split has a row with the same `digest`."""
    order = pl.col("split").cast(pl.Enum(SPLITS)).to_physical()
    return order > order.min().over("digest")


def _lengths(texts: Path) -> pl.Series:
    with pq.ParquetFile(texts) as file:
        batches = file.iter_batches(NOTES_PER_READ)
        return pl.concat(pl.Series(batch["sentences"]).str.len_chars().cast(pl.Int64) for batch in batches)
