"""Put another site's codes and units into the terms of a frozen tokenizer."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from repbench.config.arms import CONTROL_MAPS
from repbench.config.concepts import Concept, Conversion, unit_key
from repbench.config.patterns import RESULT_MARK, SEPARATOR, UNKNOWN, fits, unit_of, without_result
from repbench.config.site import ItemCategories
from repbench.tokens.code_maps import replace_item_with_category
from repbench.tokens.tokenizer import Tokenizer, rare_name

Concepts = Mapping[str, Concept]
KNOWN, CONVERTED, OTHER_UNIT, UNSEEN = "known", "converted", "other unit", "unseen"
NO_CODE = ""


class Match(NamedTuple):
    """How a code was matched, its name in the tokenizer, and the conversion of its values."""

    match_kind: str
    code: str = NO_CODE
    conversion: Conversion = Conversion()


def _without_unit(code: str) -> str | None:
    """All but the unit, for a code that can have one."""
    return code.rpartition(SEPARATOR)[0] if code.count(SEPARATOR) > 1 else None


@dataclass(frozen=True)
class CodeMatcher:
    """Matches a second site's codes to a tokenizer's. A value only ever meets breakpoints in its own unit."""

    frozen: Tokenizer
    first_concepts: Concepts
    concepts: Concepts
    item_lists: Mapping[str, ItemCategories]

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer for matched codes, which need no more renaming."""
        return replace(self.frozen, code_map={}, item_categories={})

    def matches(self, codes: pl.DataFrame) -> "Matches":
        """Match each row of the second site's code table."""
        known, by_item = set(self.frozen.codes), defaultdict(list)
        with_values = (*self.frozen.breakpoints, *self.frozen.medians_and_scales)
        for code in self.frozen.codes if self.frozen.spec.values == "none" else with_values:
            by_item[_without_unit(code)].append(code)
        found = []
        for native, family in codes.select("code", "family").rows():
            name = self._renamed(native, family)
            if name not in known and RESULT_MARK in native:
                name = self._renamed(native := without_result(native), family)
            if name in known:
                match = self._match_known_code(native, name)
            else:
                match = self._match_other_unit(native, by_item.get(_without_unit(name) or NO_CODE, []))
            # As in training, a code without a token of its own takes its family's.
            code, conversion = match.code or rare_name(native, family), match.conversion
            found.append((code, match.match_kind, conversion.multiply, conversion.add))
        matched = pl.DataFrame(found, ["code", "match_kind", "multiply", "add"], orient="row")
        return Matches(codes.drop("code").hstack(matched))

    def _renamed(self, native: str, family: str | None) -> str:
        """Rename by the site's code map of the same name if it has one, and else by the tokenizer's."""
        spec = self.frozen.spec
        site_map = {} if spec.code_map in CONTROL_MAPS else self.item_lists.get(spec.code_map, {})
        if family in site_map:
            return replace_item_with_category(native, site_map[family])
        return self.frozen.rename(native, family) or NO_CODE

    def _match_known_code(self, native: str, code: str) -> Match:
        """Match a code that the tokenizer has. A missing unit is the same at both sites unless a site file differs."""
        if unit_of(native) != UNKNOWN:
            return Match(KNOWN, code)
        if conversion := self._conversion(native, UNKNOWN):
            return Match(KNOWN if conversion == Conversion() else CONVERTED, code, conversion)
        listed = {concept.from_unit(UNKNOWN) for concept in self.concepts.values() if fits(native, concept.codes)}
        return Match(KNOWN, code) if listed <= {None, Conversion()} else Match(OTHER_UNIT)

    def _match_other_unit(self, native: str, candidates: list[str]) -> Match:
        unit = unit_of(native)
        for code in candidates:
            if unit != UNKNOWN and unit_key(unit_of(code)) == unit_key(unit):
                return Match(CONVERTED, code)
        # Values without a unit are few and odd, so their breakpoints come last.
        for code in sorted(candidates, key=lambda code: (unit_of(code) == UNKNOWN, code)):
            if conversion := self._conversion(native, unit_of(code)):
                return Match(CONVERTED, code, conversion)
        return Match(OTHER_UNIT if candidates else UNSEEN)

    def _conversion(self, native: str, unit: str) -> Conversion | None:
        """The conversion to a token's unit. Only the first site can say what a missing one stands for."""
        for name, concept in self.concepts.items():
            if fits(native, concept.codes) and (to_concept_unit := concept.from_unit(unit_of(native))):
                if unit != UNKNOWN and (back := concept.from_unit(unit)):
                    return to_concept_unit.then(back.inverse)
                first = self.first_concepts.get(name)
                if first and (across := conversion_between(concept, first)) and (back := first.from_unit(unit)):
                    return to_concept_unit.then(across).then(back.inverse)
        return None


def conversion_between(source: Concept, target: Concept) -> Conversion | None:
    """From one concept's own unit to the other's, by a unit that both name."""
    for unit in sorted(set(source.units) - {UNKNOWN}, key=lambda unit: unit != source.unit):
        if onward := target.from_unit(unit):
            return source.units[unit].inverse.then(onward)
    return None


@dataclass(frozen=True)
class Matches:
    """The site's code table with each code's new name, how it was matched (`match_kind`) and its conversion."""

    codes: pl.DataFrame

    def converted(self, events: pl.DataFrame) -> pl.DataFrame:
        """The events, with their values in the units of their tokens."""
        multiply, add = (self.codes[name].gather(events["code"]) for name in ("multiply", "add"))
        return events.with_columns((pl.col("value") * multiply + add).cast(pl.Float32))
