"""What a run consists of. It is worked out before any job starts, so a dry run shows the whole DAG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from repbench.config.arms import Tokenization
from repbench.config.settings import Settings
from repbench.config.site import ItemCategories, Site, read_site, shipped_sites
from repbench.errors import RepbenchError, suggest
from repbench.site_fit import Support, check_names, check_site_columns, recognise_site
from repbench.sources.code_map_files import read_item_categories
from repbench.sources.label_files import label_files
from repbench.sources.locate import DEMO, DEMO_FOLDER, SYNTHETIC, Source, locate
from repbench.sources.meds_files import MedsFiles

PAPERS_SITE = "mimic_iv"


@dataclass(frozen=True)
class Plan:
    settings: Settings
    source: Source
    site: Site
    site_name: str
    item_lists: dict[str, ItemCategories]
    label_files: dict[str, list[Path]]
    skipped: dict[str, str]  # The arms that this data can't support, with the reason.

    @classmethod
    def of(cls, config: Mapping[str, Any], config_folder: Path, search_from: Sequence[Path]) -> Self:
        """A relative path in the config is tried from each of `search_from` in turn."""
        settings = Settings.parse(config, "The config")
        if settings.data == SYNTHETIC:
            source = Source("synthetic", SYNTHETIC)
        elif settings.data == DEMO:
            source = Source("mimic", DEMO, Path(DEMO_FOLDER), is_downloaded=True)
        else:
            source = locate(resolve(settings.data, search_from))
        files = MedsFiles(source.folder) if source.kind == "meds" and source.folder else None
        site_path, shipped = _site_path(settings.site, files, config_folder, search_from), shipped_sites(config_folder)
        site = read_site(site_path)
        if files:
            check_site_columns(site, site_path, files, is_shipped=site_path in shipped.values())
        item_lists = {
            name: read_item_categories(each, site_path, config_folder) for name, each in site.code_maps.items()
        }
        check_names(settings, site, read_site(shipped[PAPERS_SITE]), item_lists)
        support = Support(site, item_lists, files)
        skipped = {name: reason for name, arm in settings.arms.items() if (reason := support.why_not(arm))}
        skipped |= support.copies(settings, skipped)
        own_labels = {
            name: label_files(resolve(outcome.file, search_from), outcome.label_column)
            for name, outcome in settings.outcomes.items()
            if outcome.file
        }
        plan = cls(settings, source, site, site_path.stem, item_lists, own_labels, skipped)
        if not plan.arms:
            causes = "; ".join(sorted({why for _, _, why in plan.skipped_arms}))
            raise RepbenchError(f"experiments: {source.name} supports none of their arms: {causes}. Choose others.")
        plan._check_ranks()
        return plan

    def _check_ranks(self) -> None:
        gpus = self.settings.gpus
        for name in dict.fromkeys(self.settings.arms[arm].recipe for arm in self.arms):
            recipe = self.settings.recipes[name]
            if gpus > (sequences := recipe.per_batch * recipe.accumulation):
                raise RepbenchError(
                    f"gpus: a step of the recipe {name} has {sequences} sequences, so {gpus} GPUs can't share it. "
                    f"Set gpus to {sequences} or less, or run that recipe's experiments apart from the others."
                )

    @property
    def data_name(self) -> str:
        # Snakemake would take a name in braces for a wildcard.
        return self.source.name.replace("{", "(").replace("}", ")")

    @property
    def synthetic_patients(self) -> int:
        return self.settings.synthetic.patients or self.settings.chosen_size.synthetic_patients

    @cached_property
    def shards(self) -> list[int]:
        given = self.settings.shards
        return list(range(self.source.shard_count(self.synthetic_patients) if given == "auto" else given))

    @property
    def experiments(self) -> list[str]:
        return [name for name in self.settings.experiments if self.arms_of(name)]

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(arm for name in self.settings.experiments for arm in self.arms_of(name)))

    @property
    def skipped_arms(self) -> list[tuple[str, str, str]]:
        definitions = self.settings.experiment_definitions
        pairs = ((name, arm) for name in self.settings.experiments for arm in definitions[name].arms)
        return [(name, arm, self.skipped[arm]) for name, arm in pairs if arm in self.skipped]

    @cached_property
    def tokenizations(self) -> dict[str, Tokenization]:
        specs = (arm.tokenization for name, arm in self.settings.arms.items() if name not in self.skipped)
        return {spec.name: spec for spec in specs}

    def arms_of(self, experiment: str) -> list[str]:
        return [arm for arm in self.settings.experiment_definitions[experiment].arms if arm not in self.skipped]

    def tokenization_of(self, arm: str) -> str:
        return self.settings.arms[arm].tokenization.name

    def items_for(self, tokenization: str) -> ItemCategories:
        spec = self.tokenizations[tokenization]
        items = self.item_lists[spec.item_list] if spec.item_list else {}
        return {family: items[family] for family in items if not spec.families or family in spec.families}

    def ranged_concepts_for(self, tokenization: str) -> list[dict[str, Any]]:
        """The concepts whose reference range this tokenization may anchor on."""
        ranged = (concept for concept in self.site.concepts.values() if concept.reference_range)
        return [concept.plain() for concept in ranged if self.tokenizations[tokenization].anchoring]

    def tasks_of_experiment(self, experiment: str) -> dict[str, str]:
        return {name: outcome.task for name, outcome in self.settings.outcomes_of(experiment).items()}

    def tasks_of_arm(self, arm: str) -> dict[str, str]:
        """The outcomes of every experiment that the arm is in, or all of them if it is in none."""
        definitions = self.settings.experiment_definitions
        wanted = {o for name in definitions if arm in definitions[name].arms for o in self.settings.outcomes_of(name)}
        return {name: outcome.task for name, outcome in self.settings.outcomes.items() if name in wanted or not wanted}

    def training(self, arm_name: str) -> dict[str, Any]:
        """The plain form of `model.settings.Training`."""
        arm, size = self.settings.arms[arm_name], self.settings.chosen_size
        architecture = {
            **size.model.plain(),
            **arm.model.model_dump(exclude_none=True),
            "context": size.context,
            "encoder": arm.encoder,
            "minute_positions": arm.time == "rope",
        }
        recipe = self.settings.recipes[arm.recipe].model_dump(exclude={"search_arm", "search_seed"})
        return {"architecture": architecture, **recipe, "epochs": arm.budget.epochs}

    def search_arm(self, recipe: str) -> str:
        """The recipe's search arm, or if that is skipped, its first arm that isn't."""
        usable = [name for name, arm in self.settings.arms.items() if arm.recipe == recipe and name not in self.skipped]
        named = self.settings.recipes[recipe].search_arm
        return named if named in usable else usable[0]

    @property
    def warnings(self) -> list[str]:
        found = [f"Skipping {arm} in {experiment}: {reason}." for experiment, arm, reason in self.skipped_arms]
        rate = self.settings.learning_rate
        if rate and all(self.fixed_rate(arm) != rate for arm in self.arms):
            found.append(
                "learning_rate has no effect: it replaces a search, and no arm of this run has one. "
                f"Set sizes.{self.settings.size}.learning_rates, or an arm's own learning_rate."
            )
        return found

    def search_trials(self, arm: str) -> int:
        """How many trials of a search train this arm. If its search arm is not in the run, the first one stands in."""
        recipe = self.settings.arms[arm].recipe
        searching = [
            name for name in self.arms if self.settings.arms[name].recipe == recipe and not self.fixed_rate(name)
        ]
        search_arm = self.search_arm(recipe) if searching else None
        charged = [search_arm] if searching and search_arm in self.arms else searching[:1]
        return len(self.settings.chosen_size.learning_rates[recipe]) if arm in charged else 0

    def fixed_rate(self, arm: str) -> float | None:
        """None if the rate comes from the recipe's search."""
        rates = self.settings.learning_rates(arm)
        return rates[0] if len(rates) == 1 else None


def resolve(given: str, search_from: Sequence[Path]) -> Path:
    candidates = [(start / Path(given).expanduser()).resolve() for start in search_from]
    return next((path for path in candidates if path.exists()), candidates[0])


def _site_path(given: str, files: MedsFiles | None, config_folder: Path, search_from: Sequence[Path]) -> Path:
    shipped = shipped_sites(config_folder)
    if given == "auto":
        return recognise_site(config_folder, files) if files else shipped[PAPERS_SITE]
    if given in shipped and given != PAPERS_SITE and not files:
        raise RepbenchError(f"site: {given} describes a MEDS dataset, and this data is not one. Set site: auto.")
    path = shipped.get(given) or resolve(given, search_from)
    if not path.is_file():
        raise RepbenchError(f"site: {given} is neither a file nor a shipped site. {suggest(given, ['auto', *shipped])}")
    return path
