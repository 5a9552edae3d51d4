"""The base class of all settings: immutable, strictly validated, and with errors that name the key."""

import typing
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from repbench.errors import RepbenchError, suggest

# Names become folders and Snakemake wildcards.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_]*$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, given: Any) -> Any:
        """Refuse unknown keys, and undo what `--config` does to nulls and one-item lists."""
        if not isinstance(given, Mapping):
            return given
        normalised = {}
        for key, value in given.items():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
            annotation = cls.model_fields[key].annotation
            if value in ("null", "None") and type(None) in typing.get_args(annotation):
                value = None
            elif typing.get_origin(annotation) is tuple and isinstance(value, str | int | float):
                value = [value]
            normalised[key] = value
        return normalised

    @classmethod
    def parse(cls, given: Any, origin: str) -> Self:
        """Validate, and raise one error that lists each problem. `origin` names the file or the config in it."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                where = ".".join(str(part) for part in problem["loc"])
                message = problem["msg"].removeprefix("Value error, ")
                problems.append(f"{where}: {message}" if where else message)
            raise RepbenchError(f"{origin} is not valid:\n  " + "\n  ".join(problems)) from None

    def as_dict(self) -> dict[str, Any]:
        """The settings as JSON values, which Snakemake can compare between runs."""
        return self.model_dump(mode="json")
