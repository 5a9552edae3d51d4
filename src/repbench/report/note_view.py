"""What a figure or a printed table of the models of notes needs besides its numbers."""

from typing import Any

import polars as pl
from pydantic import Field

from repbench.config.notes import MORTALITY_HOURS, NotesArm
from repbench.io.schemas import MACRO, THRESHOLD
from repbench.pipeline.notes_plan import NotesPlan
from repbench.report.view import View

METRIC_NAMES = {"auroc": "AUROC", "auprc": "AUPRC", "precision": "Precision", "recall": "Recall", "f1": "F1"}


class NotesView(View):
    note_arms: dict[str, NotesArm] = Field(default_factory=dict)
    task_titles: dict[str, str] = Field(default_factory=dict)
    cut_hours: float | None = None
    tasks_up_to_death: list[str] = Field(default_factory=list)
    whole_stay: bool = False
    tuned_thresholds: bool = True
    margin: float = 0.01

    @property
    def caveats(self) -> str:
        tuned = f"each arm's threshold with the best tuning F1 ({THRESHOLD} if the tuning split lacks a class)"
        threshold = tuned if self.tuned_thresholds else f"a threshold of {THRESHOLD}"
        sentences = [f"Precision, recall and F1 are at {threshold}."]
        if self.cut_hours:
            sentences.append(f"Only notes stored in the first {self.cut_hours:g} hours are read.")
        elif self.tasks_up_to_death and not self.whole_stay:
            sentences.append(f"Mortality is predicted at hour {MORTALITY_HOURS}, from the notes stored by then.")
        elif self.tasks_up_to_death:
            sentences.append("The notes for mortality run up to the death, so this is not an early prediction.")
        return " ".join(sentences)

    def about_verdicts(self, scores: pl.DataFrame, marks: str = "") -> str:
        if scores["seed"].n_unique() == 1:
            return "There is no verdict: one seed can't tell a model from the luck of its training."
        text = (
            f"A verdict is on the mean AUROC over seeds, against {self.reference}, and rests on "
            f"{self.verdict_interval}. {marks}Equivalent means shown to lie within {self.margin:g}."
        )
        if MACRO in scores["outcome"]:
            text += f" A macro average's verdict leaves out the outcomes with fewer than {self.min_cases} cases."
        return text


def view_of(plan: NotesPlan, experiment: str | None = None) -> dict[str, Any]:
    """As plain values."""
    settings, tasks = plan.settings, plan.tasks_of(experiment) if experiment else plan.tasks
    phenotypes = {name: settings.notes_phenotypes[name].title for task in tasks for name in plan.phenotypes_of(task)}
    view = {
        "data_name": plan.data_name,
        "min_count": settings.report.min_count,
        "confidence": settings.statistics.confidence,
        "margin": settings.statistics.margin,
        "outcome_titles": {**phenotypes, MACRO: "Macro average"},
        "task_titles": {task: settings.notes_tasks[task].title or task for task in tasks},
        "cut_hours": settings.notes_cut_hours,
        "whole_stay": settings.protocol.notes_for_mortality == "whole_stay",
        "tuned_thresholds": plan.tunes_thresholds,
        "tasks_up_to_death": [task for task in tasks if settings.notes_tasks[task].labels == "death"],
    }
    if not experiment:
        return view
    definition = settings.notes_experiment_definitions[experiment]
    arms = {arm: settings.notes_arms[arm].plain() for arm in definition.arms}
    return {**view, "title": definition.title or experiment, "reference": definition.reference, "note_arms": arms}
