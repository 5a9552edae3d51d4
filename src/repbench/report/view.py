"""The names and settings that figures, printed tables and sentences need besides their numbers."""

from typing import Any

import polars as pl
from pydantic import Field

from repbench.config.arms import Arm
from repbench.config.base import FrozenModel
from repbench.config.notes import MORTALITY_HOURS, NotesArm
from repbench.config.readouts import EarlyStopping, Finetuning, ZeroShot
from repbench.config.reporting import Reporting
from repbench.config.settings import OVERALL, Model, Protocol, Recipe, Statistics
from repbench.io.schemas import FEW_CASES, THRESHOLD
from repbench.report.wording import DAGGER, listed
from repbench.sources.source import SYNTHETIC

METRIC_TITLES = {"auroc": "AUROC", "spearman": "Spearman correlation"}
SHORT_METRIC_TITLES = {"auroc": "AUROC", "spearman": "Spearman"}
ONE_CASE_EACH = "A patient counts as one case."
SIMULATED = "The patients are simulated, so this says nothing about real ones."


class View(FrozenModel):
    """How to label one topic's results. Jobs get it as a parameter, so a change to it redraws their figures."""

    data_name: str
    min_count: int = 11
    confidence: float = 0.95
    resample: str = "patients"
    outcome_titles: dict[str, str] = Field(default_factory=dict)
    experiment: str = ""  # Empty for a topic of the whole run.
    title: str = ""
    arms: dict[str, Arm] = Field(default_factory=dict)
    reference: str = ""

    @property
    def is_synthetic(self) -> bool:
        return self.data_name == SYNTHETIC

    @property
    def source(self) -> str:
        return "synthetic data" if self.is_synthetic else self.data_name

    @property
    def heading(self) -> str:
        """The title, after the experiment's name if that is another."""
        return self.title if self.experiment in ("", self.title) else f"{self.experiment}: {self.title}"

    @property
    def min_cases(self) -> int:
        """Scores on fewer cases are flagged. A limit below `min_count` would narrow down the masked counts."""
        return max(FEW_CASES, self.min_count)

    @property
    def few_cases(self) -> pl.Expr:
        """Whether a row of scores rests on few cases. A patient with several admissions is one case."""
        return (pl.coalesce("case_patients", "cases") < self.min_cases).fill_null(False)

    @property
    def percent(self) -> str:
        return f"{100 * self.confidence:g}%"

    @property
    def interval(self) -> str:
        return f"{self.percent} bootstrap intervals over {self.resample}"

    @property
    def verdict_interval(self) -> str:
        return f"{self.percent} intervals that allow for training seeds, {self.resample} and the number of comparisons"

    @property
    def dagger_note(self) -> str:
        few_cases = f"fewer than {self.min_cases} held-out cases"
        return f"{DAGGER} marks {few_cases}, where an interval can be far too narrow. {ONE_CASE_EACH}"

    @property
    def masking_note(self) -> str:
        text = f"Counts that rest on under {self.min_count} patients, and those that would give one away, are masked."
        return text if self.min_count > 1 else ""

    def outcome(self, name: str) -> str:
        """The outcome's title."""
        return "Overall" if name == OVERALL else self.outcome_titles.get(name, name)

    def flagged_outcomes(self, scores: pl.DataFrame) -> list[str]:
        """The title of each row's outcome, with a dagger if its score rests on few cases."""
        rows = scores.select("outcome", self.few_cases).rows()
        return [f"{self.outcome(name)} {DAGGER}" if few_cases else self.outcome(name) for name, few_cases in rows]


class NotesView(View):
    """The view of a topic about the models of notes."""

    note_arms: dict[str, NotesArm] = Field(default_factory=dict)
    task_titles: dict[str, str] = Field(default_factory=dict)
    prediction_hours: float | None = None
    has_mortality_task: bool = False
    reads_whole_stay: bool = False
    tuned_thresholds: bool = True
    margin: float = 0.01

    @property
    def caveats(self) -> str:
        """Which thresholds the scores use, and which notes the models read."""
        tuned = f"each arm's threshold with the best tuning F1 ({THRESHOLD} if the tuning split lacks a class)"
        threshold = tuned if self.tuned_thresholds else f"a threshold of {THRESHOLD}"
        sentences = [f"Precision, recall and F1 are at {threshold}."]
        if self.prediction_hours:
            sentences.append(f"Only notes stored in the first {self.prediction_hours:g} hours are read.")
        elif self.has_mortality_task and not self.reads_whole_stay:
            sentences.append(f"Mortality is predicted at hour {MORTALITY_HOURS}, from the notes stored by then.")
        elif self.has_mortality_task:
            sentences.append("The notes for mortality run up to the death, so this is not an early prediction.")
        return " ".join(sentences)


class Study(FrozenModel):
    """What the page says about the run as a whole. It holds no path, and nothing about the hardware."""

    view: View
    experiments: dict[str, View]
    topics: tuple[tuple[str, View], ...]  # What the run has, by its name in the registry, in the page's order.
    not_made: tuple[tuple[str, str], ...]  # What the run lacks, and why.
    site: str
    size: str
    is_pilot: bool  # Its size is not printed, since the size of the cohort would then give a small exclusion away.
    model: Model
    context: int
    seeds: dict[str, tuple[int, ...]]  # By experiment.
    baselines: tuple[str, ...]
    pooling: str
    ridge_labels: str
    prediction_times: dict[str, Any]  # The arguments of `wording.prediction_times`.
    pretraining_hours: float
    coding_delay_days: float
    statistics: Statistics
    readouts: tuple[str, ...]
    finetuning: Finetuning
    zero_shot: ZeroShot
    early_stopping: EarlyStopping
    protocol: Protocol
    report: Reporting
    recipes: dict[str, Recipe]
    learning_rates: dict[str, tuple[float, ...]]  # By arm.
    tasks: dict[str, str]  # By outcome.

    def where_seed_count_is(self, count: int) -> str | None:
        """Words such as " in exp1" for the experiments with this many seeds: empty if all have, and None if none."""
        names = [name for name, seeds in self.seeds.items() if len(seeds) == count]
        if not names:
            return None
        return "" if len(names) == len(self.seeds) else f" in {listed(names)}"

    @property
    def arms(self) -> dict[str, Arm]:
        return {name: arm for view in self.experiments.values() for name, arm in view.arms.items()}
