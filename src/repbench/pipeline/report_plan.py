"""Which tables and figures a run gets, and why it can't have the others. This is known before any job starts."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from repbench.config.arms import CONTROL_MAPS, Arm
from repbench.config.components import ENCODERS
from repbench.errors import RepbenchError
from repbench.pipeline.dataset import Dataset
from repbench.pipeline.plan import Plan
from repbench.report.contrasts import twin
from repbench.report.study import Study
from repbench.report.view import View
from repbench.studies.notes_with_events.features import EVENTS

Arms = Mapping[str, Arm]

SCORE_FIGURES = ("sweep", "differences", "axes", "calibration", "loss")
EXPERIMENT_FIGURES = (*SCORE_FIGURES, "baselines", "verdicts", "compute", "probing")
# The studies beside the experiments. Each has a figure and a table of its name, and these further tables.
BESIDE = {
    "transfer": ("transfer_coverage",),
    "notes_with_events": ("notes_with_events_verdicts", "notes_with_events_counts"),
}
ANALYSIS_FIGURES = ("lengths_fusion", "lengths_time", "embeddings", "boundary_probe", "value_norms")
BEST_TABLES = ("best_binary", "best_regression")
COHORT_TABLES = ("cohort_splits", "cohort_events", "outcome_counts", "outcome_summaries")
REPLICATION_TABLES = ("replication_prevalence", "replication_models", "replication_scores")
# A count that one of these tables masks must not follow from the others.
MASKED_TOGETHER = ("cohort_splits", "outcome_counts", "outcome_summaries")


def _tokenized_apart(arms: Arms, axis: str, first: bool) -> list[str]:
    by_spec = {arms[name].tokenization: name for name in reversed(list(arms))}
    for name, arm in arms.items():
        other = by_spec.get(arm.tokenization.model_copy(update={axis: not first}))
        if other and other != name and getattr(arm.tokenization, axis) == first:
            return [name, other]
    return []


def _finest(arms: Arms, fused: bool) -> list[str]:
    plain = [
        name
        for name, arm in arms.items()
        if (arm.encoder, arm.fused, arm.anchoring, arm.code_map) == ("discrete", fused, None, "native")
    ]
    return sorted(plain, key=lambda name: (-arms[name].bins, arms[name].time != "tokens"))[:1]


def _granularities(arms: Arms) -> list[str]:
    counts = sorted({arm.bins for arm in arms.values()})
    return [name for finest in _finest(arms, False) for bins in counts if (name := twin(arms, finest, bins=bins))]


def _one_of_each_xval(arms: Arms) -> list[str]:
    ordered = sorted(arms, key=lambda name: arms[name].time != "tokens")
    encoders = (name for name, encoder in ENCODERS.items() if encoder.reads == "z_scores")
    return [name for encoder in encoders for name in [name for name in ordered if arms[name].encoder == encoder][:1]]


def _one_of_each_map(arms: Arms) -> list[str]:
    return list({arm.tokenization: name for name, arm in arms.items() if arm.code_map != "native"}.values())


# Each analysis: its title, how it chooses its arms, and what the run lacks if it finds none.
ANALYSES: dict[str, tuple[str, Callable[[Arms], list[str]], str]] = {
    "lengths_fusion": (
        "Timeline lengths by fusion",
        lambda arms: _tokenized_apart(arms, "fused", False),
        "no two arms of this run are tokenized alike but for fusion",
    ),
    "lengths_time": (
        "Timeline lengths by time tokens",
        lambda arms: _tokenized_apart(arms, "time_tokens", True),
        "no two arms of this run are tokenized alike but for time tokens",
    ),
    "embeddings": (
        "Geometry of the bin embeddings",
        lambda arms: _finest(arms, False) + _finest(arms, True),
        "no arm of this run has discrete population bins and native codes",
    ),
    "boundary_probe": (
        "Normal and abnormal bins, told apart by their embeddings",
        _granularities,
        "no unfused arm of this run has discrete population bins and native codes",
    ),
    "value_norms": ("Hidden-state norms at [NUM]", _one_of_each_xval, "this run has no xVal arm"),
    "code_maps": ("Realized code maps", _one_of_each_map, "no arm of this run has a code map"),
}
TABLES_OF_ANALYSIS = {
    "lengths_fusion": ["lengths_fusion_summary"],
    "lengths_time": ["lengths_time_summary"],
    "code_maps": ["code_map_coverage", "code_maps"],
}


class Contents:
    def __init__(self, plan: Plan, second: Dataset | None = None) -> None:
        self.plan, self.settings, self.second = plan, plan.settings, second
        arms = {name: plan.settings.arms[name] for name in plan.arms}
        self.chosen = {name: found for name, (_, choose, _) in ANALYSES.items() if (found := choose(arms))}

    def arms_for(self, analysis: str) -> list[str]:
        if analysis not in self.chosen:
            title, _, why = ANALYSES[analysis]
            raise RepbenchError(f"{title} can't be made, as {why}. Add an experiment with such arms to experiments.")
        return self.chosen[analysis]

    def tokenizations_for(self, analysis: str) -> list[str]:
        return [self.plan.tokenization_of(arm) for arm in self.arms_for(analysis)]

    def cohorts_for(self, analysis: str) -> list[str]:
        return [self.settings.arms[arm].cohort for arm in self.arms_for(analysis)]

    def cohort_of(self, experiment: str) -> str:
        return self.settings.arms[self.plan.arms_of(experiment)[0]].cohort

    def resampling(self, experiment: str) -> dict[str, Any]:
        return self.resampling_in(self.cohort_of(experiment))

    def resampling_in(self, cohort: str) -> dict[str, Any]:
        """The arguments of `held_out_resampler`."""
        statistics, resample = self.settings.statistics.plain(), self.settings.protocol.resample
        return {"cohort": cohort, "resample": resample, "statistics": statistics}

    @property
    def min_cases(self) -> int:
        return View(**self.view()).min_cases

    @cached_property
    def beside(self) -> dict[str, dict[str, Any]]:
        """The view of each study that the config asks for."""
        settings, views = self.settings, {}
        if self.second:
            arms = {arm: settings.arms[arm].plain() for arm in self.plan.transfer_arms}
            data_name = f"{self.plan.data_name} to {self.second.data_name}"
            views["transfer"] = self.view() | {"title": "Transfer", "arms": arms, "data_name": data_name}
        if settings.notes_with_events:
            title = f"Notes with the events of {settings.notes_event_arm}"
            views["notes_with_events"] = self.view() | {"title": title, "reference": EVENTS}
        return views

    @property
    def adjusted_apart(self) -> list[str]:
        """The outcomes whose p-values form a family of their own."""
        by_group = self.settings.protocol.adjust_within == "metric_and_outcome_group"
        return [name for name, outcome in self.settings.outcomes.items() if by_group and outcome.primary]

    def arms_of(self, experiment: str) -> dict[str, Arm]:
        return {name: self.settings.arms[name] for name in self.plan.arms_of(experiment)}

    def candidates_of(self, experiment: str) -> list[str]:
        """The arms that may be recommended. A control's codes are scrambled on purpose."""
        return [name for name, arm in self.arms_of(experiment).items() if arm.code_map not in CONTROL_MAPS]

    def controls_of(self, experiment: str) -> list[str]:
        """The mapped arm, then its randomized and its frequency-matched control. Empty unless it has both."""
        arms = self.arms_of(experiment)
        for mapped in (name for name, arm in arms.items() if arm.code_map == "mapped"):
            controls = [found for kind in CONTROL_MAPS if (found := twin(arms, mapped, code_map=kind))]
            if len(controls) == len(CONTROL_MAPS):
                return [mapped, *controls]
        return []

    @property
    def outcomes_by_cohort(self) -> dict[str, list[str]]:
        wanted: dict[str, set[str]] = {}
        for experiment in self.plan.experiments:
            wanted.setdefault(self.cohort_of(experiment), set()).update(self.settings.outcomes_of(experiment))
        return {
            cohort: [name for name in self.settings.outcomes if name in wanted[cohort]] for cohort in sorted(wanted)
        }

    @property
    def concepts(self) -> dict[str, Any]:
        """Those that Appendix D looks at."""
        known = self.plan.site.concepts
        return {name: known[name].plain() for name in self.settings.report.concepts if name in known}

    @cached_property
    def figures(self) -> list[str]:
        own = [f"{experiment}_{kind}" for experiment in self.plan.experiments for kind in self.figures_of(experiment)]
        return [*own, *(name for name in self.chosen if name in ANALYSIS_FIGURES), *self.beside]

    def figures_of(self, experiment: str) -> list[str]:
        plan = self.plan
        wanted = {
            "baselines": self.settings.baselines,
            "probing": plan.other_poolings_of(experiment) or plan.shots_of(experiment),
        }
        return [
            kind for kind in EXPERIMENT_FIGURES if wanted.get(kind, True) and not self._why_no_figure(experiment, kind)
        ]

    def _why_no_figure(self, experiment: str, kind: str) -> str | None:
        arms, reference = self.plan.arms_of(experiment), self.settings.experiment_definitions[experiment].reference
        if kind in ("differences", "verdicts") and reference not in arms:
            return "its reference arm was skipped"
        if kind in ("differences", "verdicts") and len(arms) == 1:
            return "it has no arm besides its reference"
        if kind == "calibration" and "binary" not in self.plan.tasks_of_experiment(experiment).values():
            return "it has no binary outcome"
        return None

    @cached_property
    def printed_tables(self) -> list[str]:
        """Those that are in the report and in LaTeX, as well as in CSV."""
        names = ["recommended", *BEST_TABLES, "outcome_definitions", *COHORT_TABLES, "models", "training"]
        for experiment in self.plan.experiments:
            kinds = ["differences", "axes", *(["controls"] if self.controls_of(experiment) else [])]
            kinds += [kind for kind in self.figures_of(experiment) if kind not in SCORE_FIGURES]
            kinds += ["pairs"] if self.plan.pairs_of(experiment) else []
            names += [f"{experiment}_{kind}" for kind in kinds]
        names += [table for name in self.beside for table in (name, *BESIDE[name])]
        names += [table for name in self.chosen for table in TABLES_OF_ANALYSIS.get(name, [])]
        names += ["boundary_probe"] if "boundary_probe" in self.chosen else []
        return [*names, *(REPLICATION_TABLES if self.settings.report.compare_with_paper else ())]

    @property
    def report_tables(self) -> list[str]:
        drawn = (name for name in self.figures if not name.endswith("_sweep"))
        return list(dict.fromkeys([*self.printed_tables, *drawn, "skipped"]))

    def sources_of(self, table: str) -> list[str]:
        masked_with_others = table in (*MASKED_TOGETHER, "replication_prevalence")
        return list(dict.fromkeys([table, *(MASKED_TOGETHER if masked_with_others else ())]))

    @property
    def not_made(self) -> list[tuple[str, str]]:
        missing = [(title, why) for name, (title, _, why) in ANALYSES.items() if name not in self.chosen]
        for experiment in self.settings.experiments:
            if experiment not in self.plan.experiments:
                missing.append((f"Everything of {experiment}", "all its arms were skipped"))
                continue
            reasons = {kind: self._why_no_figure(experiment, kind) for kind in EXPERIMENT_FIGURES}
            missing += [(f"The {kind} figure of {experiment}", why) for kind, why in reasons.items() if why]
            for pair in self.settings.experiment_definitions[experiment].pairs:
                if list(pair) not in self.plan.pairs_of(experiment):
                    missing.append((f"The verdict on {pair[0]} against {pair[1]}", f"{experiment} did not run both"))
            maps = {self.settings.arms[arm].code_map for arm in self.settings.experiment_definitions[experiment].arms}
            if maps & {"mapped", *CONTROL_MAPS} and not self.controls_of(experiment):
                why = "it did not run the mapped arm with both of its controls"
                missing.append((f"The tests of {experiment} against the controls", why))
        if absent := [name for name in self.settings.report.concepts if name not in self.concepts]:
            missing.append((f"The embedding analyses of {', '.join(absent)}", "the site has no such concept"))
        return missing

    def view(self, experiment: str | None = None) -> dict[str, Any]:
        settings = self.settings
        outcomes = settings.outcomes_of(experiment) if experiment else settings.outcomes
        view = View(
            data_name=self.plan.data_name,
            min_count=settings.report.min_count,
            confidence=settings.statistics.confidence,
            resample=settings.protocol.resample,
            outcome_titles={name: outcome.title or name for name, outcome in outcomes.items()},
        )
        if experiment:
            own = settings.experiment_definitions[experiment]
            details = {"title": own.title or experiment, "arms": self.arms_of(experiment), "reference": own.reference}
            view = view.model_copy(update=details)
        return view.plain()

    def view_of(self, name: str) -> dict[str, Any]:
        """For the table or the figure of this name."""
        for study, view in self.beside.items():
            if name in (study, *BESIDE[study]):
                return view
        if name in ANALYSES:
            arms = {arm: self.settings.arms[arm].plain() for arm in self.arms_for(name)}
            return self.view() | {"title": ANALYSES[name][0], "arms": arms, "outcome_titles": {}}
        experiment, _, kind = name.rpartition("_")
        is_own = experiment in self.plan.experiments and kind in (*EXPERIMENT_FIGURES, "controls", "pairs")
        return self.view(experiment if is_own else None)

    @property
    def study(self) -> dict[str, Any]:
        plan, settings, size = self.plan, self.settings, self.settings.chosen_size
        shared = ("size", "seeds", "baselines", "observation_hours", "protocol", "report", "recipes")
        return Study(
            **{key: getattr(settings, key) for key in shared},
            view=View(**self.view()),
            experiments={name: View(**self.view(name)) for name in plan.experiments},
            beside={name: View(**view) for name, view in self.beside.items()},
            pooling=settings.probes.pooling,
            margin=settings.statistics.margin,
            not_made=tuple(self.not_made),
            site=plan.site_name,
            model=size.model,
            context=size.context,
            resamples=settings.statistics.resamples,
            extend_permutations=settings.statistics.extend_permutations,
            learning_rates={arm: settings.learning_rates(arm) for arm in plan.arms},
            tasks={name: task for each in plan.experiments for name, task in plan.tasks_of_experiment(each).items()},
        ).plain()
