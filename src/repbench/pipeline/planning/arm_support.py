"""Find the arms that a dataset can't support. A run skips them, and says why."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from repbench.config.arms import CONTROL_MAPS, Arm
from repbench.config.patterns import fits
from repbench.config.settings import Settings
from repbench.config.site import Site
from repbench.errors import RepbenchError, suggest
from repbench.pipeline.planning.datasets import Dataset
from repbench.sources.meds.files import MedsFiles
from repbench.sources.registry import SOURCES
from repbench.tokens.code_maps import replace_item_with_category


def refuse_unknown_names(settings: Settings, data: Dataset, papers_site: Site) -> None:
    """Refuse a family, code map or concept that neither this site nor the paper's has: it is a typing error."""

    def check(key: str, names: Iterable[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                raise RepbenchError(f"{key}: the site does not define '{name}'. {suggest(name, known)}")

    families = {*data.site.coding.families, *papers_site.coding.families}
    code_maps = {"native", *CONTROL_MAPS, *data.site.code_maps, *papers_site.code_maps}
    for name, items_by_family in data.item_lists.items():
        check(f"The families of the code map {name}", items_by_family, families)
    for name, arm in settings.arms.items():
        check(f"arms.{name}.code_map", [arm.code_map], code_maps)
        check(f"arms.{name}.families", arm.families or (), families)
    for name, outcome in settings.outcomes.items():
        check(f"outcomes.{name}", outcome.concepts, {*data.site.concepts, *papers_site.concepts})


def has_admissions(data: Dataset, files: MedsFiles | None) -> bool:
    patterns = data.site.coding.admission
    return bool(patterns) and (files is None or files.has_code(lambda code: fits(code, patterns)))


def unsupported_arms(settings: Settings, data: Dataset, files: MedsFiles | None) -> dict[str, str]:
    """The reason for skipping each arm that can't run on this data."""
    check = _DataCheck(data, files)
    skipped = {name: reason for name, arm in settings.arms.items() if (reason := check.skip_reason(arm))}
    skipped |= check.duplicate_arms(settings, skipped)
    for name, arm in settings.arms.items():
        if arm.as_large_as in skipped:
            skipped.setdefault(name, f"it takes its size from {arm.as_large_as}, which is skipped")
    return skipped


@dataclass(frozen=True)
class _DataCheck:
    """Checks arms against the codes and columns that a dataset has."""

    data: Dataset
    files: MedsFiles | None  # None unless the data is MEDS. Any other has all the codes that its site names.

    def skip_reason(self, arm: Arm) -> str | None:
        coding, item_list = self.data.site.coding, arm.tokenization.item_list
        families = set(arm.families or coding.families) & set(coding.families)
        if arm.history == "admission" and not self.has_admissions:
            return "the data has no admissions"
        if arm.anchoring and not self._has_reference_ranges:
            return "neither the data nor the site has reference ranges to anchor bins on"
        if arm.families and not self._has_family(families):
            return f"the data has no event of the family {' or '.join(arm.families)}"
        if arm.cohort == "icu" and not self._has_icu_admissions:
            return "the data has no ICU admission"
        if item_list and item_list not in self.data.item_lists:
            return f"the site has no code map {item_list}"
        if item_list and not self._maps_any_code(item_list, families):
            return f"the code map {item_list} changes no code in the data"
        return None

    def duplicate_arms(self, settings: Settings, skipped: Collection[str]) -> dict[str, str]:
        """The arms that differ from another of their experiment only in what the data or the run lacks."""
        found: dict[str, str] = {}
        for experiment in settings.experiment_definitions.values():
            names = [name for name in dict.fromkeys([experiment.reference, *experiment.arms]) if name not in skipped]
            for first, second in combinations(names, 2):
                one, other = settings.arms[first], settings.arms[second]
                if first in found:
                    continue
                if one == other and one.history == settings.history == "patient":
                    found[second] = f"it would be a copy of {first}, since every arm reads whole histories"
                elif self._differ_only_in_absent_families(one, other):
                    found[second] = f"it would be a copy of {first}, since the data has no family that sets them apart"
        return found

    def _differ_only_in_absent_families(self, one: Arm, other: Arm) -> bool:
        if one == other or one.model_copy(update={"families": other.families}) != other:
            return False
        all_families = set(self.data.site.coding.families)
        differing = set(one.families or all_families) ^ set(other.families or all_families)
        return not self._has_family(differing & all_families)

    def _has_code(self, test: Callable[[str], bool]) -> bool:
        return self.files is None or self.files.has_code(test)

    def _family_of(self, code: str) -> str | None:
        return self.data.site.coding.role_and_family(code)[1]

    def _has_family(self, families: set[str]) -> bool:
        return bool(families) and self._has_code(lambda code: self._family_of(code) in families)

    def _maps_any_code(self, code_map: str, families: set[str]) -> bool:
        items = {family: items for family, items in self.data.item_lists[code_map].items() if family in families}

        def is_mapped(code: str) -> bool:
            return replace_item_with_category(code, items.get(self._family_of(code) or "", {})) != code

        return bool(items) and self._has_code(is_mapped)

    @cached_property
    def has_admissions(self) -> bool:
        return has_admissions(self.data, self.files)

    @cached_property
    def _has_icu_admissions(self) -> bool:
        patterns = self.data.site.coding.icu_admission
        return self.has_admissions and bool(patterns) and self._has_code(lambda code: fits(code, patterns))

    @cached_property
    def _has_reference_ranges(self) -> bool:
        site = self.data.site
        columns = site.columns.reference_range
        patterns = [code for concept in site.concepts.values() if concept.reference_range for code in concept.codes]
        if self.files is None:
            return SOURCES[self.data.source.kind].has_reference_ranges or bool(patterns)
        if columns and self.files.has_values_in(columns):
            return True
        return bool(patterns) and self.files.has_code(lambda code: fits(code, patterns))
