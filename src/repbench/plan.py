"""What a run consists of. It is worked out before any job starts, so a dry run shows the whole DAG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from repbench.config.arms import CONTROL_MAPS, Arm, Tokenization
from repbench.config.settings import Settings
from repbench.config.site import ItemCategories, Site, read_item_categories, read_site, recognise_site, shipped_sites
from repbench.errors import RepbenchError, suggest
from repbench.sources.locate import SYNTHETIC, Source, locate, meds_columns, sample_codes

OWN_SITE = "mimic_iv"


@dataclass(frozen=True)
class Plan:
    settings: Settings
    source: Source
    site: Site
    item_lists: dict[str, ItemCategories]
    skipped: dict[str, str]  # The arms that this data can't support, with the reason.

    @classmethod
    def of(cls, config: Mapping[str, Any], config_folder: Path, search_from: Sequence[Path]) -> Self:
        """A relative path in the config is tried from each of `search_from` in turn."""
        settings = Settings.parse(config, "The config")
        if settings.data == SYNTHETIC:
            source = Source("synthetic", SYNTHETIC)
        else:
            source = locate(_resolve(settings.data, search_from))
        columns = meds_columns(source.folder) if source.kind == "meds" and source.folder else None
        site_path = _site_path(settings.site, source, columns, config_folder, search_from)
        site = read_site(site_path)
        has_ranges = columns is None or _check_site_columns(site, site_path, source, columns)
        _check_names_against_site(settings, site, read_site(shipped_sites(config_folder)[OWN_SITE]))
        item_lists = {
            name: read_item_categories(file, site_path, config_folder) for name, file in site.code_maps.items()
        }
        reasons = {name: _why_unsupported(arm, site, has_ranges) for name, arm in settings.arms.items()}
        plan = cls(settings, source, site, item_lists, {name: why for name, why in reasons.items() if why})
        if not plan.arms:
            causes = "; ".join(sorted({why for _, _, why in plan.skipped_arms}))
            raise RepbenchError(f"experiments: {source.name} supports none of their arms: {causes}. Choose others.")
        return plan

    @property
    def data_name(self) -> str:
        return self.source.name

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

    def fixed_rate(self, arm: str) -> float | None:
        """None if the rate comes from the recipe's search."""
        rates = self.settings.learning_rates(arm)
        return rates[0] if len(rates) == 1 else None


def _resolve(given: str, search_from: Sequence[Path]) -> Path:
    candidates = [(start / Path(given).expanduser()).resolve() for start in search_from]
    return next((path for path in candidates if path.exists()), candidates[0])


def _site_path(
    given: str, source: Source, columns: set[str] | None, config_folder: Path, search_from: Sequence[Path]
) -> Path:
    shipped = shipped_sites(config_folder)
    if given == "auto" and source.folder and columns is not None:
        return recognise_site(config_folder, source.folder, columns, sample_codes(source.folder))
    if given in shipped and given != OWN_SITE and source.kind != "meds":
        raise RepbenchError(f"site: {given} describes a MEDS dataset, and {source.name} is not one. Set site: auto.")
    path = shipped.get(OWN_SITE if given == "auto" else given) or _resolve(given, search_from)
    if not path.is_file():
        raise RepbenchError(f"site: {given} is neither a file nor a shipped site. {suggest(given, ['auto', *shipped])}")
    return path


def _check_site_columns(site: Site, site_path: Path, source: Source, columns: set[str]) -> bool:
    """Refuse a site whose essential columns the data lacks, and say whether the data has reference ranges."""
    essential = ["numeric_value", *filter(None, [site.columns.admission_id]), *site.columns.as_events]
    if missing := [name for name in essential if name.lower() not in columns]:
        raise RepbenchError(
            f"No shard of {source.folder} has the column {', '.join(missing)}, which the site {site_path} needs. "
            "Add the column, or use another site."
        )
    return bool(site.columns.reference_range) and all(n.lower() in columns for n in site.columns.reference_range or ())


def _check_names_against_site(settings: Settings, site: Site, own_site: Site) -> None:
    """A name that neither this site nor the paper's has is a typing error, not something to skip."""

    def check(key: str, name: str, *known: Mapping[str, Any] | Sequence[str]) -> None:
        names = {entry for entries in known for entry in entries}
        if name not in names:
            raise RepbenchError(f"{key}: the site does not define '{name}'. {suggest(name, names)}")

    for name, arm in settings.arms.items():
        check(f"arms.{name}.code_map", arm.code_map, ["native", *CONTROL_MAPS], site.code_maps, own_site.code_maps)
        for family in arm.families or ():
            check(f"arms.{name}.families", family, site.coding.families, own_site.coding.families)
    for name, outcome in settings.outcomes.items():
        for concept in outcome.concepts:
            check(f"outcomes.{name}", concept, site.concepts, own_site.concepts)


def _why_unsupported(arm: Arm, site: Site, has_ranges: bool) -> str | None:
    item_list = arm.tokenization.item_list
    if arm.anchoring and not has_ranges:
        return "the data has no reference ranges to anchor bins on"
    if item_list and item_list not in site.code_maps:
        return f"the site has no code map {item_list}"
    if arm.families and not set(arm.families) & set(site.coding.families):
        return f"the site has no family {' or '.join(arm.families)}"
    if arm.cohort == "icu" and not site.coding.icu_admission:
        return "the site has no code for ICU admission"
    return None
