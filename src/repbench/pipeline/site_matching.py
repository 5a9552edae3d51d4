"""Which site describes the data, and which arms the two can support."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from repbench.config.arms import CONTROL_MAPS, Arm
from repbench.config.patterns import fits
from repbench.config.settings import Settings
from repbench.config.site import ItemCategories, Site, fitting_sites, shipped_sites
from repbench.errors import RepbenchError, suggest
from repbench.sources.layout import is_ours
from repbench.sources.meds.files import MedsFiles
from repbench.tokens.code_maps import categorised


def recognise_site(config_folder: Path, files: MedsFiles) -> Path:
    shipped = shipped_sites(config_folder)
    fitting = fitting_sites(config_folder, files.columns, files.first_codes)
    fitting = fitting or fitting_sites(config_folder, files.columns, files.all_codes())
    if len(fitting) != 1:
        cause = f"fits several sites ({', '.join(fitting)})" if fitting else "fits none of the shipped sites"
        raise RepbenchError(
            f"The MEDS data in {files.folder} {cause}. Set site to one of {', '.join(shipped)}, or run "
            "`repbench inspect` on the folder to draft a site file of its own."
        )
    return shipped[fitting[0]]


def check_site_columns(site: Site, site_path: Path, files: MedsFiles, is_shipped: bool) -> None:
    """A shipped site names optional columns that some extracts lack. In a user's site, an absent one is a slip."""
    if is_ours(files.folder):
        return
    columns = site.columns
    # Without hadm_id, events join their admissions by time.
    needed = [columns.unit, None if is_shipped and columns.admission_id == "hadm_id" else columns.admission_id]
    if not is_shipped:
        needed += [*columns.as_events, columns.onset_time, *(columns.reference_range or ())]
    if missing := [name for name in needed if name and name.lower() not in files.columns]:
        raise RepbenchError(
            f"No shard of {files.folder} has the column {', '.join(missing)}, which the site {site_path} needs. "
            "Add the column, or correct the site."
        )


def check_names(settings: Settings, site: Site, papers_site: Site, item_lists: Mapping[str, ItemCategories]) -> None:
    """A name that neither this site nor the paper's has is a typing error, not something to skip."""

    def check(key: str, name: str, *known: Mapping[str, Any] | Sequence[str]) -> None:
        names = {entry for entries in known for entry in entries}
        if name not in names:
            raise RepbenchError(f"{key}: the site does not define '{name}'. {suggest(name, names)}")

    for name, families in item_lists.items():
        for family in families:
            check(f"The families of the code map {name}", family, site.coding.families, papers_site.coding.families)
    for name, arm in settings.arms.items():
        check(f"arms.{name}.code_map", arm.code_map, ["native", *CONTROL_MAPS], site.code_maps, papers_site.code_maps)
        for family in arm.families or ():
            check(f"arms.{name}.families", family, site.coding.families, papers_site.coding.families)
    for name, outcome in settings.outcomes.items():
        for concept in outcome.concepts:
            check(f"outcomes.{name}", concept, site.concepts, papers_site.concepts)


@dataclass(frozen=True)
class Support:
    """`files` is None for raw MIMIC-IV and the simulator, whose codes and columns are known."""

    site: Site
    item_lists: Mapping[str, ItemCategories]
    files: MedsFiles | None

    def why_not(self, arm: Arm) -> str | None:
        coding, item_list = self.site.coding, arm.tokenization.item_list
        families = set(arm.families or coding.families) & set(coding.families)
        if arm.anchoring and not self._has_ranges:
            return "neither the data nor the site has reference ranges to anchor bins on"
        if arm.families and not self._has_family(families):
            return f"the data has no event of the family {' or '.join(arm.families)}"
        if arm.cohort == "icu" and not (coding.icu_admission and self._has(lambda c: fits(c, coding.icu_admission))):
            return "the data has no ICU admission"
        if item_list and item_list not in self.item_lists:
            return f"the site has no code map {item_list}"
        if item_list and not self._renames_any(item_list, families):
            return f"the code map {item_list} changes no code in the data"
        return None

    def copies(self, settings: Settings, skipped: Collection[str]) -> dict[str, str]:
        """The arms that differ from another of their experiment only in families that the data lacks."""
        found: dict[str, str] = {}
        for experiment in settings.experiment_definitions.values():
            names = [name for name in dict.fromkeys([experiment.reference, *experiment.arms]) if name not in skipped]
            for (first, one), (second, other) in combinations(((name, settings.arms[name]) for name in names), 2):
                every = self.site.coding.families
                differing = set(one.families or every) ^ set(other.families or every)
                if one != other and one.model_copy(update={"families": other.families}) == other:
                    has_any = self._has_family(differing & set(every))
                    if not has_any and first not in found:
                        found[second] = (
                            f"it would be a copy of {first}, since the data has no family that sets them apart"
                        )
        return found

    def _has_family(self, families: set[str]) -> bool:
        return bool(families) and self._has(lambda code: self.site.coding.role_and_family(code)[1] in families)

    def _has(self, test: Callable[[str], bool]) -> bool:
        return self.files is None or self.files.has_code(test)

    def _renames_any(self, item_list: str, families: set[str]) -> bool:
        items = {family: items for family, items in self.item_lists[item_list].items() if family in families}

        def is_renamed(code: str) -> bool:
            return categorised(code, items.get(self.site.coding.role_and_family(code)[1] or "", {})) != code

        return bool(items) and self._has(is_renamed)

    @cached_property
    def _has_ranges(self) -> bool:
        columns = self.site.columns.reference_range
        if self.files is None or (columns and self.files.has_values_in(columns)):
            return True
        ranged = [pattern for each in self.site.concepts.values() if each.reference_range for pattern in each.codes]
        return bool(ranged) and self.files.has_code(lambda code: fits(code, ranged))
