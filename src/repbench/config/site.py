"""A site says what one dataset's columns and codes mean."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, RootModel, ValidationError, model_validator

from repbench.config.base import Frozen, Name, read_yaml
from repbench.errors import RepbenchError, suggest

Patterns = tuple[str, ...]
Attribute = Literal["race", "language", "sex", "insurance", "marital_status"]
# Family, then item, then the category that replaces the item in a code.
ItemCategories = dict[str, dict[str, str]]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern).replace(r"\*", "(.*?)").replace(r"\?", "."), re.DOTALL)


def captured(code: str, patterns: Sequence[str]) -> str | None:
    """What the first `*` stands for in the first pattern that fits, or None if none fits.

    >>> captured("HOSPITAL_ADMISSION//URGENT//CLINIC", ["HOSPITAL_ADMISSION//*//*"])
    'URGENT'
    >>> captured("LAB//220045//bpm", ["LAB//5????//*"]) is None
    True
    """
    for pattern in patterns:
        if match := _compiled(pattern).fullmatch(code):
            return match[1] if match.groups() else code
    return None


def matching(codes: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return [code for code in codes if captured(code, patterns) is not None]


class Recognition(Frozen):
    columns: tuple[str, ...] = ()
    codes: Patterns = ()


class Columns(Frozen):
    admission_id: str | None = None
    onset_time: str | None = None
    reference_range: tuple[str, str] | None = None
    as_events: dict[str, Name] = Field(default_factory=dict)


class Coding(Frozen):
    admission: Patterns = Field(min_length=1)
    discharge: Patterns = Field(min_length=1)
    families: dict[Name, Patterns] = Field(min_length=1)
    died_at_discharge: Patterns = ()
    icu_admission: Patterns = ()
    billing: Patterns = ()
    attributes: dict[Attribute, Patterns] = Field(default_factory=dict)


class Concept(Frozen):
    codes: Patterns = Field(min_length=1)
    plausible: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.plausible and self.plausible[0] > self.plausible[1]:
            raise ValueError("plausible takes the lowest value first. Swap the two.")
        return self


class Site(Frozen):
    coding: Coding
    recognise: Recognition = Recognition()
    columns: Columns = Columns()
    code_maps: dict[Name, str] = Field(default_factory=dict)
    concepts: dict[Name, Concept] = Field(default_factory=dict)


def read_site(path: Path) -> Site:
    return Site.parse(read_yaml(path), f"The site file {path}")


def shipped_sites(config_folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((config_folder / "sites").glob("*.yaml"))}


def recognise_site(config_folder: Path, data: Path, columns: set[str], codes: set[str]) -> Path:
    """The one shipped site whose columns and codes are all in the data."""
    shipped = shipped_sites(config_folder)
    fitting = []
    for name, path in shipped.items():
        signs = read_site(path).recognise
        if columns.issuperset(signs.columns) and all(matching(codes, [pattern]) for pattern in signs.codes):
            fitting.append(name)
    if len(fitting) != 1:
        cause = f"fits several sites ({', '.join(fitting)})" if fitting else "fits none of the shipped sites"
        raise RepbenchError(
            f"The MEDS data in {data} {cause}. Set site to one of {', '.join(shipped)}, "
            "or to your own site file (see config/README.md)."
        )
    return shipped[fitting[0]]


def read_item_categories(name: str, site_path: Path, config_folder: Path) -> ItemCategories:
    """Read a code map, given as a shipped name or as a path from the site file."""
    shipped = {path.stem: path for path in (config_folder / "code_maps").glob("*.yaml")}
    path = shipped.get(name, site_path.parent / name)
    if not path.is_file():
        raise RepbenchError(f"{site_path} names the code map {name}, which is not a file. {suggest(name, shipped)}")
    try:
        families = RootModel[dict[str, dict[str, list[int | str]]]].model_validate(read_yaml(path)).root
    except ValidationError:
        raise RepbenchError(
            f"{path} is not a code map. Give each family its categories, like: lab: {{sodium: [50983, 50824]}}"
        ) from None
    categories: ItemCategories = {family: {} for family in families}
    for family, items_of in families.items():
        for category, items in items_of.items():
            for item in items:
                if categories[family].setdefault(str(item), category) != category:
                    raise RepbenchError(f"{path} puts the {family} item {item} in two categories. Keep one.")
    return categories
