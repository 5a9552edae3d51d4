"""Plan the event benchmark: which arms and experiments run on this data, and the settings of each job."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

from repbench.config.arms import Screen, Tokenization
from repbench.config.repeats import with_repeats
from repbench.config.settings import Settings
from repbench.config.site import ItemCategories, read_site, shipped_sites
from repbench.errors import RepbenchError
from repbench.io.headers import relevant_encoding
from repbench.pipeline.fingerprints import user_code_fingerprint
from repbench.pipeline.planning.arm_support import has_admissions, refuse_unknown_names, unsupported_arms
from repbench.pipeline.planning.datasets import PAPERS_SITE, Dataset, meds_files, resolve
from repbench.sources.label_files import label_files
from repbench.sources.reading import MIN_RESULT_PATIENTS, SourceReading
from repbench.sources.registry import built_in_source, locate

# The keys of an arm that its model needs.
MODEL_KEYS = {"encoder", "time", "minutes_per_position", "positions", "carry", "objective", "backbone"}


@dataclass(frozen=True)
class SharedFit:
    """One fit of a baseline such as the trees: the cohort, history and families that it reads, and its outcomes."""

    reads: dict[str, Any]
    tasks: Mapping[str, str]

    @property
    def name(self) -> str:
        settings = json.dumps([self.reads, self.tasks], sort_keys=True)
        return f"{self.reads['cohort']}-{hashlib.sha256(settings.encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class Plan(Dataset):
    """The run's dataset and settings, with all that the rules derive from them."""

    settings: Settings
    user_code: dict[str, str]  # The fingerprints of the user's encoders and binning rules, by import path.
    label_files: dict[str, list[Path]]
    skipped: dict[str, str]  # The arms that this data can't support, with the reason.
    has_admissions: bool
    text_encoder: str  # A name on the Hugging Face Hub, or an absolute path.

    @classmethod
    def from_config(cls, config: Mapping[str, Any], config_folder: Path, search_from: Sequence[Path]) -> Self:
        """Check the config against the data. A relative path is tried from each folder of `search_from` in turn."""
        settings = Settings.parse(config, "The config")
        patients = settings.synthetic.patients or settings.chosen_size.synthetic_patients
        built_in = built_in_source(settings.data, patients, settings.synthetic.seed)
        source = built_in or locate(resolve(settings.data, search_from), settings.encoding)
        files = meds_files(source)
        data = Dataset.from_source(source, files, settings.site, config_folder, search_from, settings.encoding)
        if settings.protocol.clif_rows == "as_published":
            data = data.with_published_map(config_folder)
        if len({settings.time_zone, data.site.time_zone} - {None}) > 1:
            raise RepbenchError(
                f"time_zone is {settings.time_zone} in the config and {data.site.time_zone} in the site "
                f"{data.site_name}. Keep one."
            )
        if not (admits := has_admissions(data, files)):
            settings = _without_admissions(config, settings, data)
        settings = with_repeats(settings)
        refuse_unknown_names(settings, data, read_site(shipped_sites(config_folder)[PAPERS_SITE]))
        skipped = unsupported_arms(settings, data, files)
        components = (item for arm in settings.arms.values() for item in arm.user_components.items())
        user_code = {path: user_code_fingerprint(path, kind) for path, kind in components}
        labels = {
            name: label_files(resolve(outcome.file, search_from), outcome.label_column, settings.encoding)
            for name, outcome in settings.outcomes.items()
            if outcome.file
        }
        folder = resolve(settings.text_encoder, search_from)
        encoder = str(folder) if folder.is_dir() else settings.text_encoder
        plan = cls(
            source, data.site, data.site_name, data.item_lists, settings, user_code, labels, skipped, admits, encoder
        )
        if not plan.arms:
            causes = "; ".join(sorted({why for _, _, why in plan.skipped_arms}))
            raise RepbenchError(f"experiments: {source.name} supports none of their arms: {causes}. Choose others.")
        if settings.notes_with_events and (why := skipped.get(settings.notes_event_arm)):
            raise RepbenchError(f"notes_event_arm: {source.name} can't support it: {why}. Choose another.")
        plan._check_gpu_count()
        return plan

    def _check_gpu_count(self) -> None:
        gpus = self.settings.gpus
        for name in dict.fromkeys(self.settings.arms[arm].recipe for arm in self.arms):
            recipe = self.settings.recipes[name]
            if gpus > (sequences := recipe.per_batch * recipe.accumulation):
                raise RepbenchError(
                    f"gpus: a step of the recipe {name} has {sequences} sequences, so {gpus} GPUs can't share it. "
                    f"Set gpus to {sequences} or less, or run that recipe's experiments apart from the others."
                )

    def reading_of(self, data: Dataset) -> SourceReading:
        """The options for reading this run's data, or its transfer dataset."""
        protocol = self.settings.protocol
        switches = protocol.model_dump(include={"missing_storetime", "bounded_results", "text_results"})
        switches["result_patients"] = max(MIN_RESULT_PATIENTS, protocol.min_code_patients)
        return SourceReading(encoding=data.source.encoding, time_zone=self.settings.time_zone, **switches).at(data.site)

    @property
    def label_encoding(self) -> str:
        return relevant_encoding(chain(*self.label_files.values()), self.settings.encoding)

    @property
    def synthetic_patients(self) -> int:
        return self.settings.synthetic.patients or self.settings.chosen_size.synthetic_patients

    @cached_property
    def shards(self) -> list[int]:
        given = self.settings.shards
        return list(range(self.source.shard_count() if given == "auto" else given))

    @property
    def experiments(self) -> list[str]:
        return [name for name in self.settings.experiments if self.arms_of(name)]

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(arm for name in self.settings.experiments for arm in self.arms_of(name)))

    @property
    def skipped_arms(self) -> list[tuple[str, str, str]]:
        """The experiment, the arm and the reason, for the chosen experiments."""
        definitions = self.settings.experiment_definitions
        pairs = ((name, arm) for name in self.settings.experiments for arm in definitions[name].arms)
        return [(name, arm, self.skipped[arm]) for name, arm in pairs if arm in self.skipped]

    @property
    def transfer_arms(self) -> list[str]:
        return [arm for arm in self.settings.transfer_arms if arm not in self.skipped]

    @cached_property
    def tokenizations(self) -> dict[str, Tokenization]:
        specs = (arm.tokenization for name, arm in self.settings.arms.items() if name not in self.skipped)
        return {spec.name: spec for spec in specs}

    @cached_property
    def training_counts(self) -> dict[str, Tokenization]:
        """The name of each set of training counts, with a tokenization that is fitted to it."""
        return {spec.counts_name: spec for spec in self.tokenizations.values()}

    @property
    def histories(self) -> list[str]:
        """What the timelines of the run's arms span."""
        return sorted({self.settings.arms[arm].history for arm in self.arms})

    @property
    def prediction_times(self) -> dict[str, Any]:
        """The kinds of prediction time that the run has, for the pages."""
        sampling = self.settings.sampling
        return {
            "hours": sampling["observation_hours"] if self.has_admissions else [],
            "at_discharge": sampling["at_discharge"] and self.has_admissions,
            "from_files": bool(self.label_files),
        }

    def arms_of(self, experiment: str) -> list[str]:
        return [arm for arm in self.settings.experiment_definitions[experiment].arms if arm not in self.skipped]

    def reference_of(self, experiment: str) -> str:
        """The arm that the experiment's baselines follow: its reference, or if that is skipped, its first arm."""
        arms, reference = self.arms_of(experiment), self.settings.experiment_definitions[experiment].reference
        return reference if reference in arms else arms[0]

    def shared_fit_of(self, experiment: str) -> SharedFit:
        reference, outcomes = self.settings.arms[self.reference_of(experiment)], self.settings.outcomes_of(experiment)
        tasks = {name: outcome.task for name, outcome in self.settings.outcomes.items() if name in outcomes}
        return SharedFit(reference.tokenization.reads, tasks)

    @cached_property
    def shared_fits(self) -> dict[str, SharedFit]:
        """The fits by name. Experiments with the same cohort, families and outcomes share one."""
        fits = (self.shared_fit_of(name) for name in self.settings.experiment_definitions if self.arms_of(name))
        return {fit.name: fit for fit in fits}

    def folders_of(self, experiment: str) -> dict[str, str]:
        """The folder under results/arms of each of its arms and baselines."""
        baselines = {name: f"{name}_{experiment}" for name in self.settings.baselines}
        return {arm: arm for arm in self.arms_of(experiment)} | baselines

    def pairs_of(self, experiment: str) -> list[list[str]]:
        pairs = self.settings.experiment_definitions[experiment].pairs
        return [list(pair) for pair in pairs if set(pair) <= set(self.arms_of(experiment))]

    def other_poolings_of(self, experiment: str) -> list[str]:
        probes = self.settings.probes
        poolings = [*probes.other_poolings, *self.settings.experiment_definitions[experiment].other_poolings]
        return [name for name in dict.fromkeys(poolings) if name != probes.pooling]

    def shots_of(self, experiment: str) -> list[int]:
        return sorted(set(self.settings.probes.shots or self.settings.experiment_definitions[experiment].shots))

    def tokenization_of(self, arm: str) -> str:
        return self.settings.arms[arm].tokenization.name

    def items_for(self, tokenization: str) -> ItemCategories:
        """The tokenization's code map, for the families that it reads."""
        spec = self.tokenizations[tokenization]
        items = self.item_lists[spec.item_list] if spec.item_list else {}
        return {family: items[family] for family in items if not spec.families or family in spec.families}

    def ranged_concepts_for(self, tokenization: str) -> list[dict[str, Any]]:
        """The concepts whose reference range this tokenization may anchor on."""
        ranged = (concept for concept in self.site.concepts.values() if concept.reference_range)
        return [concept.as_dict() for concept in ranged if self.tokenizations[tokenization].anchoring]

    @cached_property
    def screens(self) -> dict[str, tuple[Screen, str | None]]:
        """Each screen by name, with the tokenization of an arm that has it. Exact values have none."""
        found: dict[str, tuple[Screen, str | None]] = {}
        for arm in (name for name in self.settings.arms if name not in self.skipped):
            screen = self.settings.screen_of(arm)
            found.setdefault(screen.name, (screen, self.tokenization_of(arm)))
            found[screen.exact.name] = screen.exact, None
        return found

    def tasks_of_experiment(self, experiment: str) -> dict[str, str]:
        return {name: outcome.task for name, outcome in self.settings.outcomes_of(experiment).items()}

    def tasks_of_arm(self, arm: str) -> dict[str, str]:
        """The outcomes of every experiment that the arm is in, or all of them if it is in none."""
        definitions = self.settings.experiment_definitions
        experiments = [name for name in definitions if arm in definitions[name].arms]
        wanted = {outcome for name in experiments for outcome in self.settings.outcomes_of(name)}
        return {name: outcome.task for name, outcome in self.settings.outcomes.items() if name in wanted or not wanted}

    def transfer_tasks(self, arm: str) -> dict[str, str]:
        """The arm's outcomes, without those from label files, which describe the first dataset only."""
        return {name: task for name, task in self.tasks_of_arm(arm).items() if name not in self.label_files}

    def training(self, arm_name: str) -> dict[str, Any]:
        """An arm's model, recipe and budget, as a training job's params."""
        arm = self.settings.arms[arm_name]
        recipe = self.settings.recipes[arm.recipe].model_dump(exclude={"search_arm", "search_seed"})
        budget = {"epochs": 1} | arm.budget.model_dump(exclude_none=True)
        stopping = self.settings.early_stopping
        return {**self.model_of(arm_name), **recipe, **budget, **(stopping.as_dict() if stopping.patience else {})}

    @property
    def finetuned_tasks(self) -> dict[str, str]:
        """The outcomes that a model is tuned on together. They are the same for every arm and experiment."""
        outcomes = self.settings.outcomes
        return {name: outcomes[name].task for name in self.settings.finetuning.outcomes or outcomes}

    def model_of(self, arm_name: str) -> dict[str, Any]:
        """An arm's architecture. With `as_large_as`, the job widens it once the vocabularies are known."""
        model: dict[str, Any] = {"architecture": self._architecture(arm_name)}
        if other := self.settings.arms[arm_name].as_large_as:
            timelines = f"results/tokens/{self.tokenization_of(other)}/0.arrow"
            model["as_large_as"] = {"architecture": self._architecture(other), "timelines": timelines}
        if self.settings.arms[arm_name].code_embeddings == "descriptions":
            model["code_vectors"] = f"results/vocab/{self.tokenization_of(arm_name)}/code_vectors.parquet"
        return model

    def model_inputs(self, arm: str) -> list[str]:
        """The files that `model_of` names: another arm's timelines for their vocabulary, and the codes' vectors."""
        model = self.model_of(arm)
        return list(filter(None, [model.get("as_large_as", {}).get("timelines"), model.get("code_vectors")]))

    def _architecture(self, arm_name: str) -> dict[str, Any]:
        arm, size = self.settings.arms[arm_name], self.settings.chosen_size
        return {
            **size.model.as_dict(),
            **arm.model.model_dump(exclude_none=True),
            "context": size.context,
            **arm.model_dump(include=MODEL_KEYS),
            "encoder_code": self.user_code.get(arm.encoder),
        }

    def search_arm(self, recipe: str) -> str:
        """The recipe's search arm, or if that is skipped, its first arm that isn't."""
        usable = [name for name, arm in self.settings.arms.items() if arm.recipe == recipe and name not in self.skipped]
        named = self.settings.recipes[recipe].search_arm
        return named if named in usable else usable[0]

    @property
    def warnings(self) -> list[str]:
        found = [f"Skipping {arm} in {experiment}: {reason}." for experiment, arm, reason in self.skipped_arms]
        if not self.has_admissions and (patterns := list(self.site.coding.admission)):
            found.append(
                f"No code matches the site's admission patterns {patterns}. So every arm reads whole histories, and "
                "only label files give outcomes. If the data has admissions, correct coding.admission."
            )
        rate = self.settings.learning_rate
        if rate and all(self.fixed_rate(arm) != rate for arm in self.arms):
            found.append(
                "learning_rate has no effect: it replaces a search, and no arm of this run has one. "
                f"Set sizes.{self.settings.size}.learning_rates, or an arm's own learning_rate."
            )
        return found

    def search_trials(self, arm: str) -> int:
        """How many search trials the cost estimate charges to this arm, at most."""
        arms, recipe = self.settings.arms, self.settings.arms[arm].recipe
        searching = [name for name in self.arms if arms[name].recipe == recipe and not self.fixed_rate(name)]
        if not searching:
            return 0
        # If the search arm is not in this run, the first arm that needs the search is charged for it.
        charged = self.search_arm(recipe) if self.search_arm(recipe) in self.arms else searching[0]
        trials = len(self.settings.chosen_size.learning_rates[recipe]) + self.settings.protocol.search_extensions
        return trials if arm == charged else 0

    def fixed_rate(self, arm: str) -> float | None:
        """The arm's learning rate, or None if its recipe's search chooses one."""
        rates = self.settings.learning_rates(arm)
        return rates[0] if len(rates) == 1 else None


def _without_admissions(config: Mapping[str, Any], settings: Settings, data: Dataset) -> Settings:
    """The settings for data that has no admissions. There every arm reads whole histories, and labels are given."""
    if not any(outcome.file for outcome in settings.outcomes.values()):
        cause = f"The site {data.site_name} has no admissions."
        if patterns := list(data.site.coding.admission):
            cause = (
                f"No code in {data.source.name} matches the site's admission patterns {patterns}. "
                "Check site, or coding.admission in the site file."
            )
        raise RepbenchError(
            f"{cause} Data without admissions needs an outcome of kind labels, whose file gives the prediction times."
        )
    return Settings.parse({**config, "history": "patient"}, "The config")
