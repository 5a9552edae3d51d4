"""Which topics of the report a run gets, why it can't have the others, and the files and params of their jobs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from repbench.errors import RepbenchError
from repbench.pipeline.planning.datasets import Dataset
from repbench.pipeline.planning.events import Plan
from repbench.pipeline.planning.notes import NotesPlan
from repbench.report.registry import TOPICS
from repbench.report.scope import NotesScope, Scope
from repbench.report.topic import Topic, file_stem
from repbench.report.view import Study, View


@dataclass(frozen=True)
class EvaluationParams:
    """The params that the rules of the evaluation share with the report."""

    plan: Plan

    def resampling(self, experiment: str) -> dict[str, Any]:
        return self.resampling_in(self.plan.settings.arms[self.plan.arms_of(experiment)[0]].cohort)

    def resampling_in(self, cohort: str) -> dict[str, Any]:
        """The arguments of `held_out_resampler`."""
        settings = self.plan.settings
        return {"cohort": cohort, "resample": settings.protocol.resample, "statistics": settings.statistics.as_dict()}

    @property
    def min_cases(self) -> int:
        return View(data_name=self.plan.data_name, min_count=self.plan.settings.report.min_count).min_cases

    def candidates_of(self, experiment: str) -> list[str]:
        """The arms that may be recommended."""
        return [name for name in self.plan.arms_of(experiment) if not self.plan.settings.arms[name].is_control]


@dataclass(frozen=True)
class Entry:
    """One topic, for the whole run or for one experiment."""

    name: str
    scope: Scope | NotesScope

    @property
    def topic(self) -> Topic:
        return TOPICS[self.name]

    @property
    def title(self) -> str:
        return self.topic.title.format(experiment=self.scope.experiment)

    @property
    def skip_reason(self) -> str | None:
        if isinstance(self.scope, Scope) and not self.scope.arms:
            return self.topic.no_arms_reason
        return self.topic.skip_reason(self.scope)

    @property
    def view(self) -> View:
        view = self.scope.view
        changes: dict[str, Any] = {"title": view.title or self.title}
        # A topic of the whole run is not made again for a change to an arm that it did not choose.
        if not (self.topic.per_experiment or self.topic.choose_arms):
            changes["arms"] = {}
        return view.model_copy(update={**changes, **self.topic.view_changes(self.scope)})

    def table_paths(self, suffix: str) -> list[str]:
        """The topic's `csv` files, or its `tex` files."""
        names = self.topic.printed_tables if suffix == "tex" else self.topic.tables
        return [self.topic.table_path(name, self.scope.experiment, suffix) for name in names]

    @property
    def figure(self) -> str | None:
        return file_stem(self.topic.plot.name, self.scope.experiment) if self.topic.plot else None

    def figure_paths(self, suffix: str) -> list[str]:
        return [f"{self.topic.folder}/figures/{self.figure}.{suffix}"] if self.figure else []

    @property
    def figure_inputs(self) -> list[str]:
        self._refuse_if_impossible()
        if self.topic.plot and self.topic.plot.sources:
            return self.topic.plot.sources(self.scope)
        return [f"{self.topic.folder}/tables/{self.figure}.csv"]

    @property
    def table_inputs(self) -> list[str]:
        self._refuse_if_impossible()
        if job := self.topic.job:
            return list(dict.fromkeys(_paths_in([job.inputs(self.scope), job.waits_for])))
        return self.table_paths("csv")

    @property
    def job_arguments(self) -> dict[str, Any]:
        """As plain values, which Snakemake can compare between runs."""
        job = self.topic.job
        return dict(to_jsonable_python({**job.inputs(self.scope), **job.params(self.scope)})) if job else {}

    def _refuse_if_impossible(self) -> None:
        if why := self.skip_reason:
            raise RepbenchError(f"{self.title} can't be made, as {why}. Run an experiment that has what it needs.")


def _paths_in(inputs: Any) -> Iterator[str]:
    if isinstance(inputs, str):
        yield inputs
        return
    for nested in inputs.values() if isinstance(inputs, Mapping) else inputs:
        yield from _paths_in(nested)


@dataclass(frozen=True)
class ReportPlan:
    plan: Plan
    notes: NotesPlan
    transfer: Dataset | None  # The second site's data.
    config_folder: Path

    def entry(self, name: str, experiment: str = "") -> Entry:
        topic = TOPICS[name]
        if topic.for_notes:
            return Entry(name, notes_scope(self.notes, experiment))
        scope = self.scope(experiment)
        if topic.choose_arms:
            scope = replace(scope, arms={arm: scope.arms[arm] for arm in topic.choose_arms(scope.arms)})
        return Entry(name, scope)

    def scope(self, experiment: str = "") -> Scope:
        plan = self.plan
        arms = plan.arms_of(experiment) if experiment else plan.arms
        return Scope(
            settings=plan.settings,
            config_folder=self.config_folder,
            data_name=plan.data_name,
            site_concepts=plan.site.concepts,
            shards=plan.shards,
            experiments={name: plan.arms_of(name) for name in plan.experiments},
            arms={name: plan.settings.arms[name] for name in arms},
            transfer_arms=plan.transfer_arms,
            transfer_data_name=self.transfer.data_name if self.transfer else None,
            experiment=experiment,
            pairs=plan.pairs_of(experiment) if experiment else [],
            tries_other_probes=bool(experiment and (plan.other_poolings_of(experiment) or plan.shots_of(experiment))),
            resampling=EvaluationParams(plan).resampling(experiment) if experiment else {},
        )

    def _entries(self, for_notes: bool, experiments: Sequence[str]) -> Iterator[Entry]:
        for name, topic in TOPICS.items():
            if topic.for_notes == for_notes:
                yield from (self.entry(name, each) for each in (experiments if topic.per_experiment else [""]))

    def wanted(self, for_notes: bool = False) -> list[Entry]:
        """What the config asks for, in the order of the page."""
        experiments = self.notes.experiments if for_notes else self.plan.experiments
        return [entry for entry in self._entries(for_notes, experiments) if entry.topic.is_wanted(entry.scope)]

    def made(self, for_notes: bool = False) -> list[Entry]:
        return [entry for entry in self.wanted(for_notes) if not entry.skip_reason]

    def not_made(self) -> list[tuple[str, str]]:
        """What the run lacks, and why."""
        skipped = (name for name in self.plan.settings.experiments if name not in self.plan.experiments)
        missing = [(f"Everything of {name}", "all its arms were skipped") for name in skipped]
        missing += [(entry.title, why) for entry in self.wanted() if (why := entry.skip_reason)]
        entries = self._entries(for_notes=False, experiments=self.plan.experiments)
        return missing + [gap for entry in entries for gap in entry.topic.gaps(entry.scope)]

    def figures(self, for_notes: bool = False) -> dict[str, Entry]:
        """By name, every figure that can be asked for: also those of experiments that are defined but not chosen."""
        settings = self.plan.settings
        if for_notes:
            experiments = list(filter(self.notes.tasks_of, settings.notes_experiment_definitions))
        else:
            experiments = list(filter(self.plan.arms_of, settings.experiment_definitions))
        return {entry.figure: entry for entry in self._entries(for_notes, experiments) if entry.figure}

    def targets(self, for_notes: bool = False) -> list[str]:
        """Every table and figure of the run."""
        return [
            path
            for entry in self.made(for_notes)
            for path in (*entry.table_paths("csv"), *entry.table_paths("tex"), *entry.figure_paths("pdf"))
        ]

    def study(self) -> Study:
        plan, settings, size = self.plan, self.plan.settings, self.plan.settings.chosen_size
        copied = ["size", "baselines", "pretraining_hours", "coding_delay_days", "statistics", "protocol", "report"]
        copied += ["recipes", "readouts", "finetuning", "zero_shot", "early_stopping"]
        return Study(
            **{key: getattr(settings, key) for key in copied},
            is_pilot=bool(settings.max_patients),
            view=self.scope().view,
            experiments={name: self.scope(name).view for name in plan.experiments},
            topics=tuple((entry.name, entry.view) for entry in self.made()),
            not_made=tuple(self.not_made()),
            seeds={name: tuple(settings.seeds_of(name)) for name in plan.experiments},
            site=plan.site_name,
            prediction_times=plan.prediction_times,
            model=size.model,
            context=size.context,
            pooling=settings.probes.pooling,
            ridge_labels=settings.probes.ridge_labels,
            learning_rates={arm: settings.learning_rates(arm) for arm in plan.arms},
            tasks={name: task for each in plan.experiments for name, task in plan.tasks_of_experiment(each).items()},
        )


def notes_scope(notes: NotesPlan, experiment: str = "") -> NotesScope:
    experiments = {name: notes.tasks_of(name) for name in ([experiment] if experiment else notes.experiments)}
    return NotesScope(
        settings=notes.settings,
        data_name=notes.data_name,
        experiment=experiment,
        experiments=experiments,
        phenotypes={task: list(notes.phenotypes_of(task)) for tasks in experiments.values() for task in tasks},
        trainings=notes.trainings,
        skipped=notes.skipped,
        bert_tokens=f"results/notes/tokens/{notes.folder_name(notes.settings.notes_bert)}",
    )
