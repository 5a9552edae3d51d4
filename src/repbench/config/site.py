"""A site says what one dataset's columns and codes mean."""

import zoneinfo
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from repbench.config import limits
from repbench.config.base import FrozenModel, Name
from repbench.config.encoding import UTF8
from repbench.config.known_concepts import Concepts
from repbench.config.patterns import Patterns, fits, matching
from repbench.config.yaml_files import read_yaml
from repbench.errors import suggest

Attribute = Literal["race", "language", "sex", "insurance", "marital_status"]
# Family, then item, then the category that replaces the item in a code.
ItemCategories = dict[str, dict[str, str]]
OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


def _known_zone(name: str) -> str:
    # The system also lists a few files of its own among the zones.
    if name not in zoneinfo.available_timezones() - {"localtime", "Factory"}:
        raise ValueError(f"{name} is not a time zone. Give its IANA name, such as America/New_York or UTC.")
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]


class Recognition(FrozenModel):
    columns: tuple[str, ...] = ()
    codes: Patterns = ()
    # Data that has these too is this site's, whichever columns it has.
    distinctive_codes: Patterns = ()


class Columns(FrozenModel):
    admission_id: str | None = None
    onset_time: str | None = None
    unit: str | None = None
    reference_range: tuple[str, str] | None = None
    as_events: dict[str, Name] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_type_each(self) -> Self:
        uses: dict[str, list[str | None]] = {
            "an id": ["subject_id", self.admission_id],
            "a time": ["time", self.onset_time],
            "the code": ["code"],
            "a number": ["numeric_value", *(self.reference_range or ())],
            "a category": [self.unit, *self.as_events],
        }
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
    admission: Patterns = Field(min_length=1)
    discharge: Patterns = Field(min_length=1)
    families: dict[Name, Annotated[Patterns, OneOrMore]] = Field(min_length=1)
    birth: Patterns = ("MEDS_BIRTH",)
    death: Patterns = ("MEDS_DEATH",)
    death_flag: Patterns = ("HOSPITAL_EXPIRE_FLAG//*",)
    died_at_discharge: Patterns = ()
    icu_admission: Patterns = ()
    billing: Patterns = ()
    not_billing: Patterns = ()
    attributes: dict[Attribute, Annotated[Patterns, OneOrMore]] = Field(default_factory=dict)
    duplicates: Literal["drop", "keep"] = "drop"
    # By family: how long after its time an event became known.
    delay_hours: dict[Name, Annotated[float, Field(ge=0, le=24 * limits.DAYS_OUTSIDE_STAY)]] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _delays_name_families(self) -> Self:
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
        if fits(code, self.billing):
            return "billing", None
        if fits(code, self.descriptions):
            return "description", None
        return "event", next((name for name, patterns in self.families.items() if fits(code, patterns)), None)


class Site(FrozenModel):
    coding: Coding
    recognise: Recognition = Recognition()
    columns: Columns = Columns()
    time_zone: TimeZone | None = None
    code_maps: dict[Name, Annotated[tuple[str, ...], OneOrMore]] = Field(default_factory=dict)
    concepts: Concepts = Field(default_factory=dict)


def read_site(path: Path, encoding: str = UTF8) -> Site:
    return Site.parse(read_yaml(path, encoding), f"The site file {path}")


def shipped_sites(config_folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((config_folder / "sites").glob("*.yaml"))}


def fitting_sites(config_folder: Path, columns: Collection[str], codes: Collection[str]) -> list[str]:
    """The shipped sites whose telltale columns and codes are all in the data."""
    signs = {name: read_site(path).recognise for name, path in shipped_sites(config_folder).items()}

    def has_all(patterns: Patterns) -> bool:
        return bool(patterns) and all(matching(codes, [each]) for each in patterns)

    by_codes = {name: sign for name, sign in signs.items() if has_all(sign.codes)}
    distinct = [name for name, sign in by_codes.items() if has_all(sign.distinctive_codes)]
    return distinct or [name for name, sign in by_codes.items() if set(sign.columns) <= set(columns)]
