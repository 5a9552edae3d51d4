"""A concept is one clinical thing, such as potassium, under all the codes and units that a site has for it."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, model_validator

from repbench.config.base import FrozenModel
from repbench.config.patterns import UNKNOWN, Patterns, unit_of


class Conversion(FrozenModel):
    """A linear conversion from a code's unit to the concept's. In a site file, a bare number is a factor."""

    multiply: PositiveFloat = 1.0
    add: float = 0.0

    @model_validator(mode="wrap")
    @classmethod
    def _from_factor(cls, given: Any, handler: Any) -> Any:
        return handler({"multiply": given} if isinstance(given, int | float | str) else given)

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

    def conversion(self, code: str) -> Conversion | None:
        """The conversion for a code, or None if its unit is not listed. Without `units`, values stay as they are."""
        return self.from_unit(unit_of(code)) if self.units else Conversion()

    def from_unit(self, unit: str) -> Conversion | None:
        return {unit_key(listed): conversion for listed, conversion in self.units.items()}.get(unit_key(unit))
