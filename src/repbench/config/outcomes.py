"""Outcomes are declared over concepts, which the site file maps to codes."""

import re
from typing import Literal, NamedTuple, Self

from pydantic import PositiveFloat, model_validator

from repbench.config.base import FrozenModel, Name

CONDITION = re.compile(r"\s*(\w+)\s*(<=|>=|<|>)\s*(-?\d+(?:\.\d+)?)\s*")

# For each kind of outcome, the keys that it must have and those that it may have.
KEYS_OF_KIND = {
    "death": (set(), set()),
    "stay": (set(), {"between", "over_hours"}),
    "onset": ({"concept"}, set()),
    "threshold": ({"any_of"}, set()),
    "max": ({"concept"}, set()),
    "min": ({"concept"}, set()),
    "labels": ({"file"}, {"column"}),
}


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

    kind: Literal["death", "stay", "onset", "threshold", "max", "min", "labels"]
    title: str | None = None
    primary: bool = False
    concept: Name | None = None
    any_of: tuple[str, ...] = ()
    between: tuple[Name, Name] | None = None
    over_hours: PositiveFloat | None = None
    file: str | None = None
    column: Literal["boolean_value", "integer_value", "float_value"] | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        required, optional = KEYS_OF_KIND[self.kind]
        given = {key for key in ("concept", "any_of", "between", "over_hours", "file", "column") if getattr(self, key)}
        if missing := required - given:
            raise ValueError(f"an outcome of kind {self.kind} needs {', '.join(missing)}. Add it.")
        if extra := given - required - optional:
            raise ValueError(f"an outcome of kind {self.kind} takes no {', '.join(sorted(extra))}. Remove it.")
        for text in self.any_of:
            parse_condition(text)
        return self

    @property
    def conditions(self) -> list[Condition]:
        return [parse_condition(text) for text in self.any_of]

    @property
    def concepts(self) -> list[str]:
        named = [self.concept] if self.concept else []
        return [*named, *(self.between or ()), *(condition.concept for condition in self.conditions)]

    @property
    def reads_values(self) -> bool:
        return self.kind in ("threshold", "max", "min")

    @property
    def label_column(self) -> str:
        return self.column or "boolean_value"

    @property
    def is_rehearsed(self) -> bool:
        """Whether its label is read off later events, which a forecast learns to predict. The discharge is not one."""
        return self.kind in ("onset", "threshold", "max", "min") or self.between is not None

    @property
    def task(self) -> Literal["binary", "regression"]:
        if self.kind == "labels":
            return "binary" if self.label_column == "boolean_value" else "regression"
        is_number = self.kind in ("max", "min") or (self.kind == "stay" and self.over_hours is None)
        return "regression" if is_number else "binary"
