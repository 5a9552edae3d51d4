"""A concept is one clinical thing, such as potassium, under all the codes and units that a site has for it."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from repbench.config.base import FrozenModel, Name
from repbench.config.patterns import ANY_UNIT, UNKNOWN, Patterns, fits, unit_of


class Conversion(FrozenModel):
    """A linear conversion from a code's unit to the concept's. In a site file, a bare number is a factor."""

    multiply: PositiveFloat = 1.0
    add: float = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_factor(cls, given: Any) -> Any:
        return {"multiply": given} if isinstance(given, int | float | str) else given

    def apply(self, value: Any) -> Any:
        return value * self.multiply + self.add

    def undo(self, value: float) -> float:
        return (value - self.add) / self.multiply

    def then(self, other: "Conversion") -> "Conversion":
        return Conversion(multiply=self.multiply * other.multiply, add=other.apply(self.add))

    @property
    def inverse(self) -> "Conversion":
        return Conversion(multiply=1 / self.multiply, add=self.undo(0))


def unit_key(unit: str) -> str:
    """A unit's spelling without case and spaces, for comparing it.

    >>> unit_key("µmol/L") == unit_key("umol/l"), unit_key("mm Hg") == unit_key("mmHg")
    (True, True)
    """
    return unit.casefold().replace(" ", "").replace("\N{GREEK SMALL LETTER MU}", "u")


class Concept(FrozenModel):
    """One concept's codes, units and ranges. The ranges are in the concept's `unit`."""

    codes: Patterns = Field(min_length=1)
    units: dict[str, Conversion] = Field(default_factory=dict)
    plausible: tuple[float, float] | None = None
    usual: tuple[float, float] | None = None
    reference_range: tuple[float, float] | None = None
    zero_is_absent: bool | None = None
    check_units: bool = True

    @model_validator(mode="after")
    def _check_ranges_and_units(self) -> Self:
        for key in ("plausible", "usual", "reference_range"):
            if (limits := getattr(self, key)) and limits[0] >= limits[1]:
                raise ValueError(f"{key} takes a lower value, then a higher one.")
        by_key: dict[str, Conversion] = {}
        for unit, conversion in self.units.items():
            if by_key.setdefault(unit_key(unit), conversion) != conversion:
                raise ValueError(f"units lists {unit} twice, in different letter case or spacing. Keep one.")
        return self

    @property
    def unit(self) -> str | None:
        """The unit that thresholds and labels are in."""
        unconverted = [unit for unit, conversion in self.units.items() if conversion == Conversion()]
        return min(unconverted, key=lambda unit: unit == UNKNOWN, default=None)

    def differs_in_unit(self, other: "Concept") -> bool:
        """Whether a threshold would mean something else under another site's concept."""
        if not (self.unit and other.unit):
            return False
        return Conversion() not in (self.from_unit(other.unit), other.from_unit(self.unit))

    def needs_value(self, code: str) -> bool:
        """Whether the code matches only as an exact code with a unit. Without a value, that part is something else."""
        return not fits(code, [pattern for pattern in self.codes if not pattern.endswith(ANY_UNIT)])

    def conversion(self, code: str) -> Conversion | None:
        """The conversion for a code, or None if its unit is not listed. Without `units`, values stay as they are."""
        return self.from_unit(unit_of(code)) if self.units else Conversion()

    def from_unit(self, unit: str) -> Conversion | None:
        return {unit_key(listed): conversion for listed, conversion in self.units.items()}.get(unit_key(unit))


class DefaultRanges(NamedTuple):
    """The ranges of a measurement that the shipped outcomes read, for a site that gives none."""

    units: tuple[str, ...]  # The spellings of the one unit that the ranges are in.
    plausible: tuple[float, float]
    usual: tuple[float, float]


MILLIMOLAR, MMHG = ("mEq/L", "mmol/L"), ("mmHg",)
KNOWN = {
    "potassium": DefaultRanges(MILLIMOLAR, (0.5, 15), (1.5, 11)),
    "sodium": DefaultRanges(MILLIMOLAR, (80, 215), (95, 190)),
    "creatinine": DefaultRanges(("mg/dL",), (0.05, 40), (0.05, 25)),
    "hemoglobin": DefaultRanges(("g/dL",), (1, 30), (5.5, 23)),
    "glucose": DefaultRanges(("mg/dL",), (1, 3000), (25, 2000)),
    "troponin": DefaultRanges(("ng/mL", "ug/L"), (0, 1000), (0, 150)),
    "bnp": DefaultRanges(("pg/mL", "ng/L"), (0, 500_000), (2, 500_000)),
    "heart_rate": DefaultRanges(("bpm", "/min", "beats/min"), (20, 300), (20, 300)),
    "sbp": DefaultRanges(MMHG, (20, 300), (30, 300)),
    "dbp": DefaultRanges(MMHG, (20, 300), (20, 300)),
    "map": DefaultRanges(MMHG, (10, 250), (20, 250)),
}


def _with_known_ranges(name: str, concept: Concept) -> Concept:
    """Fill in the ranges that the site leaves out, converted to its unit. Without `units`, the default unit holds."""
    if not (known := KNOWN.get(name)):
        return concept
    conversion = next(filter(None, map(concept.from_unit, known.units)), None) if concept.units else Conversion()
    if not conversion:
        return concept
    ranges = {key: tuple(map(conversion.apply, getattr(known, key))) for key in ("plausible", "usual")}
    return concept.model_copy(update={key: limits for key, limits in ranges.items() if not getattr(concept, key)})


Concepts = Annotated[
    dict[Name, Concept], AfterValidator(lambda given: {name: _with_known_ranges(name, given[name]) for name in given})
]
