"""The patients, text and labels of each task on notes, and what was left out. The paper's Tables 1 and A.5."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from repbench.evaluation.tables import build_table, columns
from repbench.io.frames import read_table
from repbench.report.masking import MASKED, CellSuppression
from repbench.report.printing import PrintedTable
from repbench.report.scope import NotesScope
from repbench.report.topic import Job, Table, Tables, Topic
from repbench.report.view import NotesView
from repbench.report.wording import DASH, integer
from repbench.sources.exclusions import COUNTS

if TYPE_CHECKING:
    from repbench.notes.examples import Examples


COHORT_COLUMNS = (
    columns(pl.String, "task unit within")
    | columns(pl.Int64, "total")
    | columns(pl.Float64, "mean median percentile_80")
)
LABEL_COLUMNS = columns(pl.String, "task outcome title icd9 course") | columns(pl.Int64, "patients positives")
COUNTED_WITHIN = {"notes": "patient", "documents": "patient", "sentences": "document", "wordpieces": "sentence"}


def compute_tables(
    corpus_folder: Path,
    task_folders: list[Path],
    tokens_folder: Path,
    segment_hours: Mapping[str, float],
    phenotypes: Mapping[str, Mapping[str, Mapping[str, Any]]],
) -> Tables:
    from repbench.notes import corpus, tasks
    from repbench.notes.examples import UNCROPPED, Examples

    def of_task(task: str | None, table: pl.DataFrame) -> pl.DataFrame:
        return table.select(pl.lit(task, pl.String).alias("task"), pl.exclude("data", "format_version"))

    parts = defaultdict(list, attrition=[of_task(None, read_table(corpus_folder / corpus.COUNTS, COUNTS))])
    for folder in task_folders:
        task = folder.name
        examples = Examples(folder, tokens_folder, replace(UNCROPPED, segment_hours=segment_hours[task]))
        parts["cohorts"].append(cohort_table(task, examples))
        parts["labels"].append(label_table(task, examples.rows, phenotypes[task]))
        parts["attrition"].append(of_task(task, read_table(folder / tasks.COUNTS, COUNTS)))
        parts["duplicates"].append(of_task(task, read_table(folder / tasks.DUPLICATES)))
    return {name: pl.concat(tables) for name, tables in parts.items()}


def cohort_table(task: str, examples: Examples) -> pl.DataFrame:
    """Count a task's notes, documents, sentences and wordpieces, before any cropping. A document is a segment."""
    sizes: dict[str, Counter[int]] = defaultdict(Counter)
    for patient in range(len(examples)):
        groups = examples.grouped_notes(patient)
        sizes["notes"][sum(map(len, groups))] += 1
        sizes["documents"][len(groups)] += 1
        for group in groups:
            lengths = np.concatenate([np.diff(examples.tokens.offsets(note)[0]) for note in group])
            sizes["sentences"][len(lengths)] += 1
            sizes["wordpieces"].update(lengths.tolist())
    rows = [(task, unit, within, *_summary(sizes[unit])) for unit, within in COUNTED_WITHIN.items()]
    patients = task, "patients", None, len(examples), None, None, None
    return pl.DataFrame([patients, *rows], COHORT_COLUMNS, orient="row")


def _summary(frequencies: Mapping[int, int]) -> tuple[Any, ...]:
    """The total, the mean, the median and the 80th percentile of counted values."""
    values, weights = np.array(list(frequencies)), np.array(list(frequencies.values()))
    total = int(values @ weights)
    return total, total / weights.sum(), *np.quantile(values, [0.5, 0.8], weights=weights, method="inverted_cdf")


def label_table(task: str, labels: pl.DataFrame, phenotypes: Mapping[str, Mapping[str, Any]]) -> pl.DataFrame:
    schema = columns(pl.String, "outcome title icd9 course")
    described = build_table(schema, ({"outcome": name, **each} for name, each in phenotypes.items()))
    counts = labels.group_by("outcome", maintain_order=True).agg(
        task=pl.lit(task), patients=pl.len(), positives=pl.sum("value").cast(pl.Int64), prevalence=pl.mean("value")
    )
    return counts.join(described, on="outcome", how="left", maintain_order="left").select(*LABEL_COLUMNS, "prevalence")


def print_cohorts(table: pl.DataFrame, view: NotesView) -> PrintedTable:
    """Print each task's amount of text, unless it is that of a few patients."""
    suppression, rows = CellSuppression(view.min_count), []
    for (task,), of_task in table.group_by("task", maintain_order=True):
        patients = suppression.count(of_task["total"][0])
        rows.append([view.task_titles[task], "patients", str(patients), *[DASH] * 4])
        for row in of_task[1:].to_dicts():
            cells = [integer(row["total"]), f"{row['mean']:.1f}", f"{row['median']:g}", f"{row['percentile_80']:g}"]
            total, *spread = [MASKED] * len(cells) if patients.is_small else cells
            rows.append([view.task_titles[task], row["unit"], total, row["within"], *spread])
    headings = ["Task", "Unit", "Total", "For each", "Mean", "Median", "80th percentile"]
    caption = "All splits, before any cropping. A document is a segment: the notes of one burst."
    return PrintedTable("Patients and their notes", caption, headings, rows)


def print_labels(table: pl.DataFrame, view: NotesView) -> PrintedTable:
    """Print each outcome's patients and positives, with small counts masked."""
    suppression, records = CellSuppression(view.min_count), table.to_dicts()
    # Outcomes with the same patients share one count, so that none is masked in one row and shown in the next.
    totals = {patients: suppression.count(patients) for patients in table["patients"].unique()}
    positives = {(row["outcome"], row["positives"]): suppression.count(row["positives"]) for row in records}
    counts = [(totals[row["patients"]], positives[row["outcome"], row["positives"]]) for row in records]
    for total, positive in counts:
        positive.is_expendable = True
        suppression.remainder(total, positive)
    suppression.suppress()
    rows = [
        [
            view.task_titles[row["task"]],
            row["title"] or row["outcome"],
            *(row[name] or DASH for name in ("icd9", "course")),
            *(str(total), str(positive), positive.share_of(total)),
        ]
        for row, (total, positive) in zip(records, counts, strict=True)
    ]
    headings = ["Task", "Outcome", "ICD-9", "Course", "Patients", "Positive", "Share"]
    return PrintedTable("Outcomes", "All splits.", headings, rows)


def params(scope: NotesScope) -> dict[str, Any]:
    settings = scope.settings
    return {
        "segment_hours": {task: settings.notes_tasks[task].segment_hours for task in scope.tasks},
        "phenotypes": {
            task: {name: settings.notes_phenotypes[name] for name in names} for task, names in scope.phenotypes.items()
        },
    }


TOPIC = Topic(
    title="The cohorts of the tasks on notes",
    for_notes=True,
    tables={
        "cohorts": Table(COHORT_COLUMNS, print_cohorts),
        "labels": Table(LABEL_COLUMNS, print_labels),
        "attrition": Table(),
        "duplicates": Table(),
    },
    job=Job(
        compute_tables,
        inputs=lambda scope: {
            "corpus_folder": "results/notes/corpus",
            "task_folders": [f"results/notes/tasks/{task}" for task in scope.tasks],
            "tokens_folder": scope.bert_tokens,
        },
        params=params,
        size="analysis",
    ),
)
