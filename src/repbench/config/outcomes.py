"""Outcomes are declared over concepts, which the site file maps to codes."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, model_validator

from repbench.config import limits
from repbench.config.base import FrozenModel, Name

CONDITION = re.compile(r"\s*(\w+)\s*(<=|>=|<|>)\s*(-?\d+(?:\.\d+)?)\s*")

# For each kind of outcome, the keys that it must have and those that it may have.
KEYS_OF_KIND = {
    "death": (set(), {"horizon_hours", "anywhere", "at"}),
    "readmission": (set(), {"horizon_hours", "at"}),
    "stay": (set(), {"between", "over_hours"}),
    "onset": ({"concept"}, {"horizon_hours"}),
    "threshold": ({"any_of"}, {"horizon_hours"}),
    "rise": ({"concept"}, {"by", "times", "horizon_hours"}),
    "max": ({"concept"}, {"horizon_hours"}),
    "min": ({"concept"}, {"horizon_hours"}),
    "labels": ({"file"}, {"column"}),
}
# The keys of any outcome that decide no label.
DESCRIPTIVE_KEYS = {"title", "primary", "family"}
Horizon = Annotated[float, Field(gt=0, le=limits.HORIZON_YEARS * 366 * 24)]


class Condition(NamedTuple):
    concept: str
    comparison: str
    limit: float


def parse_condition(text: str) -> Condition:
    """Parse one comparison of a threshold outcome.

    >>> parse_condition("potassium >= 6.5")
    Condition(concept='potassium', comparison='>=', limit=6.5)
    """
    match = CONDITION.fullmatch(text)
    if not match:
        raise ValueError(f"can't read the condition '{text}'. Write it like: potassium >= 6.5")
    return Condition(match[1], match[2], float(match[3]))


class Outcome(FrozenModel):
    """What is predicted: a kind of label rule, with the keys that this kind takes."""

    kind: Literal["death", "readmission", "stay", "onset", "threshold", "rise", "max", "min", "labels"]
    title: str | None = None
    primary: bool = False
    family: Name = "other"
    horizon_hours: Horizon | None = None
    at: Literal["discharge"] | None = None
    anywhere: bool = False
    by: PositiveFloat | None = None
    times: float | None = Field(default=None, gt=1)
    concept: Name | None = None
    any_of: tuple[str, ...] = ()
    between: tuple[Name, Name] | None = None
    over_hours: PositiveFloat | None = None
    file: str | None = None
    column: Literal["boolean_value", "integer_value", "float_value"] | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        required, optional = KEYS_OF_KIND[self.kind]
        given = {key for key, value in self if value} - DESCRIPTIVE_KEYS - {"kind"}
        if missing := required - given:
            raise ValueError(f"an outcome of kind {self.kind} needs {', '.join(missing)}. Add it.")
        if extra := given - required - optional:
            raise ValueError(f"an outcome of kind {self.kind} takes no {', '.join(sorted(extra))}. Remove it.")
        if self.kind == "rise" and not (self.by or self.times):
            raise ValueError("an outcome of kind rise needs by, times or both. Add one.")
        if self.at and not self.looks_past_discharge:
            raise ValueError("at discharge, it is known who died in hospital. Add anywhere: true, or remove at.")
        for text in self.any_of:
            parse_condition(text)
        return self

    def with_default_horizon(self, hours: float | None) -> Self:
        """The outcome with this horizon, if it can have one and has none of its own."""
        takes_it = "horizon_hours" in KEYS_OF_KIND[self.kind][1] and not self.horizon_hours
        return self.model_copy(update={"horizon_hours": hours}) if takes_it else self

    @property
    def looks_past_discharge(self) -> bool:
        return self.anywhere or self.kind == "readmission"

    @property
    def has_fixed_end(self) -> bool:
        """Whether its label is known at a time that is set in advance, however long the admission lasts."""
        return bool(self.horizon_hours or (self.over_hours and not self.between))

    @property
    def is_at_discharge(self) -> bool:
        return self.at == "discharge" or self.kind == "readmission"

    @property
    def conditions(self) -> list[Condition]:
        return [parse_condition(text) for text in self.any_of]

    @property
    def concepts(self) -> list[str]:
        named = [self.concept] if self.concept else []
        return [*named, *(self.between or ()), *(condition.concept for condition in self.conditions)]

    @property
    def reads_values(self) -> bool:
        return self.kind in ("threshold", "rise", "max", "min")

    @property
    def label_column(self) -> str:
        return self.column or "boolean_value"

    @property
    def is_rehearsed(self) -> bool:
        """Whether pretraining with the forecast objective predicts the very events that its label is read from."""
        return bool(self.concepts)

    @property
    def task(self) -> Literal["binary", "regression"]:
        if self.kind == "labels":
            return "binary" if self.label_column == "boolean_value" else "regression"
        is_number = self.kind in ("max", "min") or (self.kind == "stay" and self.over_hours is None)
        return "regression" if is_number else "binary"
