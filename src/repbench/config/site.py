"""Site files, which say what one dataset's columns and codes mean. A site file may extend a shipped one."""

import zoneinfo
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from repbench.config import limits
from repbench.config.base import FrozenModel, Name
from repbench.config.concepts import Concepts
from repbench.config.encoding import UTF8
from repbench.config.patterns import Patterns, fits, in_any_unit, matching
from repbench.config.yaml_files import read_yaml, workflow_folder
from repbench.errors import RepbenchError, suggest

Attribute = Literal["race", "language", "sex", "insurance", "marital_status"]
DelayHours = Annotated[float, Field(ge=0, le=24 * limits.DAYS_OUTSIDE_STAY)]
# Family, then item, then the category that replaces the item in a code.
ItemCategories = dict[str, dict[str, str]]
# What a draft has where nothing could be guessed.
FILL_IN = "FILL_IN"
# The share of the events that a site must recognise for `site: auto` to choose it.
MIN_RECOGNISED = 0.95
# For the values of a mapping. `FrozenModel` does the same for its own fields.
OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


def _known_zone(name: str) -> str:
    # The system also lists a few files of its own among the zones.
    if name not in zoneinfo.available_timezones() - {"localtime", "Factory"}:
        raise ValueError(f"{name} is not a time zone. Give its IANA name, such as America/New_York or UTC.")
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]


class Recognition(FrozenModel):
    """The columns and codes by which `site: auto` recognises a shipped site."""

    columns: tuple[str, ...] = ()
    codes: Patterns = ()
    # Data that has these too is this site's, whichever columns it has.
    distinctive_codes: Patterns = ()
    # Codes that the site knows, and puts in no family on purpose.
    left_out: Patterns = ()


class Columns(FrozenModel):
    """The dataset's columns beyond those of MEDS."""

    admission_id: str | None = None
    onset_time: str | None = None
    end_time: str | None = None
    table: str | None = None
    stay_table: Name | None = None
    prefixed_tables: tuple[Name, ...] = ()
    unit: str | None = None
    unit_prefix: str = ""
    reference_range: tuple[str, str] | None = None
    as_events: dict[str, Name] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_one_use_per_column(self) -> Self:
        uses: dict[str, list[str | None]] = {
            "an id": ["subject_id", self.admission_id],
            "a time": ["time", self.onset_time, self.end_time],
            "the code": ["code"],
            "a number": ["numeric_value", *(self.reference_range or ())],
            "a category": [self.unit, self.table, *self.as_events],
        }
        if self.prefixed_tables and not self.table:
            raise ValueError("prefixed_tables needs table, the column that names each row's table. Add it.")
        if self.stay_table and not (self.table and self.end_time and self.admission_id):
            raise ValueError("stay_table needs the columns table, end_time and admission_id. Add them.")
        first_use: dict[str, str] = {}
        for use, names in uses.items():
            for name in filter(None, names):
                if name == "*" or (name.startswith("^") and name.endswith("$")):
                    raise ValueError(f"the column name {name} would be taken for a pattern. Rename the column.")
                if (first := first_use.setdefault(name.lower(), use)) != use:
                    raise ValueError(
                        f"the column {name} can't be both {first} and {use}. Keep one, or copy the column."
                    )
        return self


class Coding(FrozenModel):
    """Which codes mark stays, describe patients, are for billing, or are events of which family."""

    # Both are empty for data without admissions.
    admission: Patterns
    discharge: Patterns
    families: dict[Name, Annotated[Patterns, OneOrMore]] = Field(min_length=1)
    birth: Patterns = ("MEDS_BIRTH",)
    death: Patterns = ("MEDS_DEATH",)
    death_flag: Patterns = ("HOSPITAL_EXPIRE_FLAG//*",)
    died_at_discharge: Patterns = ()
    # Discharges whose time is only the earliest possible. Their stays get no label of length.
    undated_discharge: Patterns = ()
    # For data whose records stop this long after admission, however long the stay lasts.
    record_hours: PositiveFloat | None = None
    icu_admission: Patterns = ()
    billing: Patterns = ()
    not_billing: Patterns = ()
    attributes: dict[Attribute, Annotated[Patterns, OneOrMore]] = Field(default_factory=dict)
    duplicates: Literal["drop", "keep"] = "drop"
    # By family: how long after its time an event became known.
    delay_hours: dict[Name, DelayHours] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if bool(self.admission) != bool(self.discharge):
            raise ValueError("admission and discharge go together. Give patterns for both, or [] for both.")
        for name in self.delay_hours:
            if name not in self.families:
                raise ValueError(f"delay_hours: '{name}' is not a family. {suggest(name, self.families)}")
        return self

    @property
    def descriptions(self) -> list[str]:
        """The patterns of rows that describe a patient or a stay, and are not events in it."""
        attributes = (pattern for patterns in self.attributes.values() for pattern in patterns)
        return [*self.birth, *self.death, *self.death_flag, *self.admission, *self.discharge, *attributes]

    def role_and_family(self, code: str) -> tuple[Literal["billing", "description", "event"], str | None]:
        """What a code is and, for an event, the first family that it fits."""
        if fits(code, self.billing):
            return "billing", None
        if fits(code, self.descriptions):
            return "description", None
        return "event", next((name for name, patterns in self.families.items() if fits(code, patterns)), None)


class Site(FrozenModel):
    """A site file, with what it extends filled in."""

    coding: Coding
    recognise: Recognition = Recognition()
    columns: Columns = Columns()
    time_zone: TimeZone | None = None
    code_maps: dict[Name, Annotated[tuple[str, ...], OneOrMore]] = Field(default_factory=dict)
    concepts: Concepts = Field(default_factory=dict)

    def recognises(self, code: str) -> bool:
        """Whether the site has a use for the code, or leaves it out on purpose."""
        others = (*self.recognise.left_out, *(pattern for each in self.concepts.values() for pattern in each.codes))
        return self.coding.role_and_family(code) != ("event", None) or fits(code, others)

    def recognised_share(self, counts: Mapping[str, int]) -> float:
        """The share of the events that it recognises, given each code's count."""
        return sum(count for code, count in counts.items() if self.recognises(code)) / sum(counts.values())

    def matching_units(self) -> Self:
        """The site in which an exact code also matches itself with a unit, wherever it may have one."""
        concepts = {
            name: concept.model_copy(update={"codes": in_any_unit(concept.codes)})
            for name, concept in self.concepts.items()
            if concept.units or self.columns.unit
        }
        coding = self.coding
        if self.columns.unit:
            families = {name: in_any_unit(patterns) for name, patterns in coding.families.items()}
            coding = coding.model_copy(update={"families": families, "billing": in_any_unit(coding.billing)})
        return self.model_copy(update={"coding": coding, "concepts": self.concepts | concepts})


def read_site(path: Path, encoding: str = UTF8, config_folder: Path | None = None) -> Site:
    """Read a site file. What it `extends` is looked up in `config_folder`, by default the installed one."""
    shipped = shipped_sites(config_folder or workflow_folder() / "config")
    content = _read_extended(path, encoding, shipped)
    if keys := list(_unfilled_keys(content)):
        raise RepbenchError(
            f"The site file {path} is a draft that is not filled in. Replace {FILL_IN} under {' and '.join(keys)} with "
            "the patterns of your codes. The notes at the top of the file say how."
        )
    return Site.parse(content, f"The site file {path}").matching_units()


def _unfilled_keys(content: Any, key: str = "") -> Iterator[str]:
    if isinstance(content, dict):
        for name, value in content.items():
            yield from _unfilled_keys(value, f"{key}.{name}" if key else str(name))
    elif FILL_IN in (content if isinstance(content, list) else [content]):
        yield key


def _read_extended(path: Path, encoding: str, shipped: Mapping[str, Path], seen: Sequence[str] = ()) -> Any:
    content = read_yaml(path, encoding)
    if not isinstance(content, dict) or "extends" not in content:
        return content
    base = str(content.pop("extends"))
    if base not in shipped:
        raise RepbenchError(f"{path}: extends names {base}, which is not a shipped site. {suggest(base, shipped)}")
    if base in seen:
        raise RepbenchError(f"{path}: extends forms a cycle ({' -> '.join([*seen, base])}). Remove one extends.")
    return _merge(_read_extended(shipped[base], UTF8, shipped, [*seen, base]), content, f"{path}: ")


def _merge(base: dict[str, Any], changes: dict[str, Any], where: str) -> dict[str, Any]:
    """Apply changes to a site: mappings merge, null removes a key, and any other value replaces the base's.

    >>> _merge({"a": {"b": 1, "c": [2]}, "d": 3}, {"a": {"c": [4], "e": 5}, "d": None}, "")
    {'a': {'b': 1, 'c': [4], 'e': 5}}
    """
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            if key not in base:
                raise RepbenchError(
                    f"{where}{key} is null, but the site that it extends has no such key to remove. "
                    + suggest(str(key), base)
                )
            del merged[key]
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge(base[key], value, f"{where}{key}.")
        else:
            merged[key] = value
    return merged


def shipped_sites(config_folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((config_folder / "sites").glob("*.yaml"))}


def fitting_sites(config_folder: Path, columns: Collection[str], codes: Collection[str]) -> list[str]:
    """The shipped sites whose `recognise` columns and codes are all in the data."""
    rules = {
        name: read_site(path, UTF8, config_folder).recognise for name, path in shipped_sites(config_folder).items()
    }

    def has_all(patterns: Patterns) -> bool:
        return bool(patterns) and all(matching(codes, [pattern]) for pattern in patterns)

    candidates = {name: rule for name, rule in rules.items() if has_all(rule.codes)}
    distinctive = [name for name, rule in candidates.items() if has_all(rule.distinctive_codes)]
    return distinctive or [name for name, rule in candidates.items() if set(rule.columns) <= set(columns)]
