"""What a topic is told about a run before any job starts: its settings, its arms, and where their files will be."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from repbench.config.arms import Arm
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.settings import Experiment, Settings
from repbench.io.schemas import MACRO
from repbench.report.view import NotesView, View

SAMPLES = "results/cohort/samples.parquet"


@dataclass(frozen=True)
class Scope:
    """The whole run on events, or one of its experiments."""

    settings: Settings
    config_folder: Path
    data_name: str
    site_concepts: Mapping[str, Concept]
    shards: list[int]
    experiments: dict[str, list[str]]  # The arms of each of the run's experiments, without the skipped ones.
    arms: dict[str, Arm]  # Those of this scope, without the skipped ones.
    transfer_arms: list[str]
    transfer_data_name: str | None
    # The rest is empty for the whole run.
    experiment: str
    pairs: list[list[str]]
    tries_other_probes: bool
    resampling: dict[str, Any]  # The `resampling` of `held_out_scores`.

    @property
    def definition(self) -> Experiment:
        return self.settings.experiment_definitions[self.experiment]

    @property
    def outcomes(self) -> Mapping[str, Outcome]:
        return self.settings.outcomes_of(self.experiment) if self.experiment else self.settings.outcomes

    @property
    def tasks(self) -> dict[str, str]:
        """Whether each outcome is binary or a regression."""
        return {name: outcome.task for name, outcome in self.outcomes.items()}

    @property
    def min_count(self) -> int:
        return self.settings.report.min_count

    @property
    def view(self) -> View:
        return View(
            data_name=self.data_name,
            min_count=self.min_count,
            confidence=self.settings.statistics.confidence,
            resample=self.settings.protocol.resample,
            outcome_titles={name: outcome.title or name for name, outcome in self.outcomes.items()},
            experiment=self.experiment,
            title=(self.definition.title or self.experiment) if self.experiment else "",
            arms=self.arms,
            reference=self.definition.reference if self.experiment else "",
        )

    def why_no_comparison(self) -> str | None:
        """Why the experiment's arms can't be compared with its reference, if they can't."""
        if self.definition.reference not in self.arms:
            return "its reference arm was skipped"
        return "it has no arm besides its reference" if len(self.arms) == 1 else None

    def arm_files(self, file: str) -> dict[str, dict[int, str]]:
        """The paths of a file such as `predictions.parquet`, by arm and seed."""
        return {arm: {seed: f"results/arms/{arm}/seed-{seed}/{file}" for seed in self._seeds(arm)} for arm in self.arms}

    def predictions_in(self, folder: str) -> dict[int, str]:
        """The paths of the predictions under results/FOLDER, for each seed of the experiment."""
        seeds = self.settings.seeds_of(self.experiment)
        return {seed: f"results/{folder}/seed-{seed}/predictions.parquet" for seed in seeds}

    def predictions_with_baselines(self) -> dict[str, dict[int, str]]:
        """The paths of the predictions of the experiment's arms and baselines, by name and seed."""
        baselines = {name: self.predictions_in(f"arms/{name}_{self.experiment}") for name in self.settings.baselines}
        return self.arm_files("predictions.parquet") | baselines

    def _seeds(self, arm: str) -> list[int]:
        return self.settings.seeds_of(self.experiment) if self.experiment else self.settings.seeds_of_arm(arm)

    def evaluation_files(self, file: str) -> list[str]:
        """The paths of `metrics.csv` or `comparisons.csv`, for each experiment in the scope and each seed."""
        experiments = [self.experiment] if self.experiment else self.experiments
        return [
            f"results/evaluation/{name}/seed-{seed}/{file}"
            for name in experiments
            for seed in self.settings.seeds_of(name)
        ]

    def readout_runs(self, experiment: str) -> list[tuple[str, int]]:
        """Each readout of the experiment beside the probe, with each of its seeds."""
        settings = self.settings
        return list(product(settings.further_readouts_of(experiment), settings.agreement_seeds_of(experiment)))

    def table(self, name: str) -> str:
        """The path of a CSV table of this scope."""
        return f"results/tables/{self.experiment}_{name}.csv" if self.experiment else f"results/tables/{name}.csv"

    @property
    def checkpoints(self) -> dict[str, str]:
        """Each arm's weights, of the first seed."""
        return {arm: by_seed[self._seeds(arm)[0]] for arm, by_seed in self.arm_files("checkpoint").items()}

    @property
    def tokenizers(self) -> dict[str, str]:
        return {name: f"results/vocab/{arm.tokenization.name}/tokenizer.json" for name, arm in self.arms.items()}

    @property
    def training_counts(self) -> dict[str, str]:
        return {name: f"results/training_counts/{arm.tokenization.counts_name}" for name, arm in self.arms.items()}

    @property
    def timelines(self) -> dict[str, list[str]]:
        return {
            name: [f"results/tokens/{arm.tokenization.name}/{shard}.arrow" for shard in self.shards]
            for name, arm in self.arms.items()
        }

    @property
    def sample_timelines(self) -> dict[str, str]:
        return {name: f"results/samples/{arm.tokenization.name}.arrow" for name, arm in self.arms.items()}


@dataclass(frozen=True)
class NotesScope:
    """The whole run on notes, or one of its experiments."""

    settings: Settings
    data_name: str
    experiment: str  # Empty for the whole run.
    experiments: dict[str, list[str]]  # The tasks of each experiment in the scope, without the skipped ones.
    phenotypes: dict[str, list[str]]  # For each of those tasks.
    trainings: list[dict[str, Any]]  # The task, arm and seed of each training of the whole run.
    skipped: list[tuple[str, str, str]]  # Experiment, task and reason.
    bert_tokens: str  # The folder of the notes as the default BERT tokenizes them.

    @property
    def tasks(self) -> list[str]:
        return list(self.phenotypes)

    @property
    def view(self) -> NotesView:
        settings = self.settings
        titles = {name: settings.notes_phenotypes[name].title for names in self.phenotypes.values() for name in names}
        definition = settings.notes_experiment_definitions[self.experiment] if self.experiment else None
        return NotesView(
            data_name=self.data_name,
            min_count=settings.report.min_count,
            confidence=settings.statistics.confidence,
            margin=settings.statistics.margin,
            outcome_titles={**titles, MACRO: "Macro average"},
            task_titles={task: settings.notes_tasks[task].title or task for task in self.tasks},
            prediction_hours=settings.notes_cut_hours,
            has_mortality_task=any(settings.notes_tasks[task].labels == "death" for task in self.tasks),
            reads_whole_stay=settings.protocol.notes_for_mortality == "whole_stay",
            tuned_thresholds=settings.protocol.notes_threshold == "tuned",
            experiment=self.experiment,
            title=(definition.title or self.experiment) if definition else "",
            reference=definition.reference if definition else "",
            note_arms={arm: settings.notes_arms[arm] for arm in definition.arms} if definition else {},
        )


def find_variant(arms: Mapping[str, Arm], name: str, **changes: object) -> str | None:
    """The arm that equals the named one except for `changes`, if there is one."""
    wanted = arms[name].model_copy(update=changes)
    return next((other for other, arm in arms.items() if arm == wanted), None)
