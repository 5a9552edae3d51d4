"""The tables of the models of notes, as they are printed."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from repbench.report.masking import MASKED, CellSuppression
from repbench.report.note_view import METRIC_NAMES, NotesView
from repbench.report.sheet import Sheet
from repbench.report.wording import NOTHING, score, whole

DAGGER = "\N{DAGGER}"


def scores_sheet(scores: pl.DataFrame, view: NotesView) -> Sheet:
    """The paper's Tables 2 to 5, A.4 and A.6."""
    lengths = {name: f"{arm.documents}/{arm.sentences}/{arm.wordpieces}" for name, arm in view.note_arms.items()}
    has_lengths, has_seeds = len(set(lengths.values())) > 1, scores["seed"].n_unique() > 1
    rows = []
    for (task, _), of_outcome in scores.group_by("task", "outcome", maintain_order=True):
        for (arm, seed), own in of_outcome.group_by("arm", "seed", maintain_order=True):
            cells = {row["metric"]: row for row in own.to_dicts()}
            first, name = cells["auroc"], view.outcome(own["outcome"][0])
            if scores.filter(task=task)["outcome"].n_unique() == 1:
                name = view.task_titles[task]
            elif len(view.task_titles) > 1 and of_outcome["outcome"][0] == scores.filter(task=task)["outcome"][0]:
                name = f"{view.task_titles[task]}: {name.lower()}"
            too_few_cases = first["value"] is not None and first["cases"] < view.min_cases
            described = [arm, *[lengths[arm]] * has_lengths, *[str(seed)] * has_seeds]
            printed = [_cell(cells[metric], metric in ("auroc", "auprc")) for metric in METRIC_NAMES]
            printed += [first["verdict"] or ""] * has_seeds
            rows.append([f"{name} {DAGGER}" if too_few_cases else name, *described, *printed])
    caption = (
        f"Held-out scores, with {view.interval}. {view.about_verdicts(scores)} {DAGGER} marks fewer than "
        f"{view.min_cases} cases, and a dash an undefined score. {view.caveats}"
    )
    if has_lengths:
        caption += " The input is the most documents, sentences in each, and wordpieces in each."
    columns = ["Outcome", "Arm", *["Input"] * has_lengths, *["Seed"] * has_seeds, *METRIC_NAMES.values()]
    return Sheet(view.title, caption, columns + ["Verdict"] * has_seeds, rows)


def _cell(row: Mapping[str, Any], with_interval: bool) -> str:
    return score(row["value"], *((row["ci_low"], row["ci_high"]) if with_interval else ()))


def cohorts_sheet(table: pl.DataFrame, view: NotesView) -> Sheet:
    """The paper's Table 1."""
    ledger, rows = CellSuppression(view.min_count), []
    for (task,), own in table.group_by("task", maintain_order=True):
        patients = ledger.count(own["total"][0])
        rows.append([view.task_titles[task], "patients", str(patients), *[NOTHING] * 4])
        for row in own[1:].to_dicts():
            cells = [whole(row["total"]), f"{row['mean']:.1f}", f"{row['median']:g}", f"{row['percentile_80']:g}"]
            total, *spread = [MASKED] * len(cells) if patients.is_small else cells
            rows.append([view.task_titles[task], row["unit"], total, row["within"], *spread])
    columns = ["Task", "Unit", "Total", "For each", "Mean", "Median", "80th percentile"]
    caption = "All splits, before any cropping. A document is a segment: the notes of one burst."
    return Sheet("Patients and their notes", caption, columns, rows)


def labels_sheet(table: pl.DataFrame, view: NotesView) -> Sheet:
    """The paper's Table A.5."""
    ledger, records = CellSuppression(view.min_count), table.to_dicts()
    # Outcomes with the same patients share one count, so that none is masked in one row and shown in the next.
    totals = {patients: ledger.count(patients) for patients in table["patients"].unique()}
    positives = {(row["outcome"], row["positives"]): ledger.count(row["positives"]) for row in records}
    counts = [(totals[row["patients"]], positives[row["outcome"], row["positives"]]) for row in records]
    for total, positive in counts:
        positive.is_spare = True
        ledger.rest(total, positive)
    ledger.settle()
    rows = [
        [
            view.task_titles[row["task"]],
            row["title"] or row["outcome"],
            *(row[name] or NOTHING for name in ("icd9", "course")),
            *(str(total), str(positive), positive.share_of(total)),
        ]
        for row, (total, positive) in zip(records, counts, strict=True)
    ]
    columns = ["Task", "Outcome", "ICD-9", "Course", "Patients", "Positive", "Share"]
    return Sheet("Outcomes", "All splits.", columns, rows)


def parameters_sheet(table: pl.DataFrame, view: NotesView) -> Sheet:
    """The paper's Table A.3."""
    berts = table.unique("bert", maintain_order=True).select("bert", "bert_parameters").rows()
    rows = [
        [str(layers), *(f"{count / 1e6:.1f}" for count in own["parameters"])]
        for (layers,), own in table.group_by("layers", maintain_order=True)
    ]
    columns = ["Layers", *(f"BERT-{name} ({count / 1e6:.1f})" for name, count in berts)]
    caption = "Millions of trainable parameters for one outcome, by the layers in each upper level."
    return Sheet("Size of the hierarchical transformer", caption, columns, rows)


DESCRIPTIVE: dict[str, Callable[[pl.DataFrame, NotesView], Sheet]] = {
    "cohorts": cohorts_sheet,
    "labels": labels_sheet,
    "parameters": parameters_sheet,
}
