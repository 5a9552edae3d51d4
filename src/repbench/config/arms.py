"""An arm is a point on independent axes. Its tokenization is the part of it that decides the tokens."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from repbench.config.base import FrozenModel, Name
from repbench.config.components import BACKBONES, ENCODERS, OBJECTIVES
from repbench.config.time_encodings import TIME_ENCODINGS
from repbench.errors import suggest

# Binning rules by import path. Each has the signature of `quantile_breakpoints`. Adding one retrains nothing.
BINNING_RULES = {
    "quantile": "repbench.tokens.bins:quantile_breakpoints",
}
# For each key of an arm that names a component: what it is called, its dict, and the form of a user's import path.
COMPONENT_KEYS: dict[str, tuple[str, Mapping[str, Any], str | None]] = {
    "binning": ("binning rule", BINNING_RULES, "module:function"),
    "time": ("time encoding", TIME_ENCODINGS, None),
    "encoder": ("encoder", ENCODERS, "module:Class"),
    "objective": ("objective", OBJECTIVES, None),
    "backbone": ("backbone", BACKBONES, None),
}
IMPORT_PATH = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*")
CONTROL_MAPS = ("randomized", "freqmatched")

# Normal scores are read off this many quantiles of each code.
SCORE_QUANTILES = 100

# What a value becomes: a bin, a z-score in a token of its own, a normal score on its code, or nothing. No arm reads
# `exact`, which keeps the value as it is for the screen.
Values = Literal["bins", "xval", "scores", "none", "exact"]
VALUES_READ_AS: dict[str, Values] = {"bins": "bins", "z_scores": "xval", "normal_scores": "scores", "nothing": "none"}
Cohort = Literal["all", "icu"]
# What a timeline spans: one admission, or all that is known of the patient.
History = Literal["admission", "patient"]
Anchoring = tuple[PositiveInt, PositiveInt, PositiveInt]


class Tokenization(FrozenModel):
    """The settings that decide the tokens. Arms that agree in them share one tokenizer and its timelines."""

    values: Values = "bins"
    bins: int = 10
    anchoring: Anchoring | None = None
    fused: bool = False
    time_tokens: bool = True
    cohort: Cohort = "all"
    history: History = "admission"
    families: tuple[Name, ...] | None = None
    code_map: Name = "native"
    binning: str = "quantile"
    text_results: bool = True
    time_encoding: str = "tokens"  # The key of TIME_ENCODINGS that defines the time tokens, if there are any.

    @model_serializer(mode="wrap")
    def _without_later_defaults(self, serialize: Any) -> dict[str, Any]:
        """Leave out the keys that were added later while they are at their defaults, so that stored files match."""
        later = {"binning": "quantile", "time_encoding": "tokens", "history": "admission", "text_results": True}
        return dict(item for item in serialize(self).items() if item not in later.items())

    @property
    def name(self) -> str:
        """The name of its folders.

        >>> Tokenization(bins=20, anchoring=(5, 10, 5), fused=True).name
        'bins5_10_5-fused-tt'
        >>> Tokenization(time_tokens=False, cohort="icu", families=("lab", "vital"), code_map="mapped").name
        'bins10-unfused-icu-only_lab+vital-codes_mapped'
        >>> Tokenization(binning="my_bins:equal_width", time_encoding="days").name
        'bins10-unfused-by_my_bins.equal_width-tt_days'
        """
        bins = "_".join(map(str, self.anchoring or [self.bins]))
        parts = [
            f"bins{bins}-{'fused' if self.fused else 'unfused'}" if self.values == "bins" else self.values,
            self.binning != "quantile" and f"by_{self.binning.replace(':', '.')}",
            self.time_tokens and ("tt" if self.time_encoding == "tokens" else f"tt_{self.time_encoding}"),
            not self.text_results and "no_text",
            self.cohort == "icu" and "icu",
            self.history == "patient" and "history",
            self.families and "only_" + "+".join(self.families),
            self.code_map != "native" and f"codes_{self.code_map}",
        ]
        return "-".join(part for part in parts if part)

    @property
    def counts_name(self) -> str:
        """The name of the training counts that it is fitted to."""
        return f"{self.cohort}-history" if self.history == "patient" else self.cohort

    @property
    def reads(self) -> dict[str, Any]:
        """The settings that choose its events."""
        return {"cohort": self.cohort, "history": self.history, "families": self.families and list(self.families)}

    @property
    def item_list(self) -> str | None:
        """Which of the site's code maps this needs. The two controls are built from `mapped`."""
        if self.code_map == "native":
            return None
        return "mapped" if self.code_map in CONTROL_MAPS else self.code_map


class Screen(NamedTuple):
    """The input of the screen, which scores an arm's tokens without training. Arms that keep the same share one."""

    spec: Tokenization
    within_bins: bool = False

    @property
    def name(self) -> str:
        return f"{self.spec.name}-within_bins" if self.within_bins else self.spec.name

    @property
    def exact(self) -> "Screen":
        """The exact values of the same events."""
        return Screen(Tokenization(values="exact", time_tokens=False, **self.spec.reads))


class ModelOverrides(FrozenModel):
    """Where an arm's model differs from that of the size."""

    hidden_size: PositiveInt | None = None
    mlp_size: PositiveInt | None = None
    layers: PositiveInt | None = None
    heads: PositiveInt | None = None
    head_size: PositiveInt | None = Field(default=None, multiple_of=2)
    tied_embeddings: bool | None = None


class Budget(FrozenModel):
    """How long an arm trains. The default is one epoch."""

    epochs: PositiveInt | None = None
    tokens: PositiveFloat | None = None
    flops: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if len(given := self.model_dump(exclude_none=True)) > 1:
            raise ValueError(f"a budget has one unit, and this has {' and '.join(given)}. Keep one.")
        return self


class Arm(FrozenModel):
    """One entry of `arms` in the config: a representation, and how a model is trained on it."""

    bins: int = Field(default=10, ge=2, le=1000)
    anchoring: Anchoring | None = None
    binning: str = "quantile"
    fused: bool = False
    encoder: str = "discrete"
    reads: Literal["bins", "z_scores", "normal_scores"] | None = None
    time: str = "tokens"
    minutes_per_position: PositiveFloat = 1
    positions: Literal["events", "timestamps"] = "events"
    carry: Literal["nothing", "last", "summary"] = "nothing"
    code_map: Name = "native"
    text_results: bool = True
    code_embeddings: Literal["random", "descriptions"] = "random"
    cohort: Cohort = "all"
    history: History = "admission"
    families: tuple[Name, ...] | None = Field(default=None, min_length=1)
    objective: str = "next_token"
    backbone: str = "llama"
    recipe: Name = "windowed"
    budget: Budget = Budget()
    learning_rate: PositiveFloat | None = None
    model: ModelOverrides = ModelOverrides()
    as_large_as: Name | None = None

    @field_validator(*COMPONENT_KEYS)
    @classmethod
    def _check_component(cls, name: str, field: ValidationInfo) -> str:
        kind, known, path_form = COMPONENT_KEYS[str(field.field_name)]
        if name in known or (path_form and IMPORT_PATH.fullmatch(name)):
            return name
        hint = f" Name your own as {path_form}." if path_form else ""
        raise ValueError(f"there is no {kind} '{name}'. {suggest(name, known)}{hint}")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if (self.encoder in ENCODERS) == bool(self.reads):
            raise ValueError(
                "reads goes with an encoder of your own, and with no other. Give it bins, z_scores or normal_scores."
            )
        if self.minutes_per_position != 1 and not TIME_ENCODINGS[self.time].positions:
            raise ValueError("minutes_per_position has no effect without time: rope. Set that, or remove it.")
        if self.as_large_as and self.model.mlp_size:
            raise ValueError("as_large_as chooses the mlp_size. Remove one of the two.")
        if self.fused and self.values == "xval":
            raise ValueError(
                f"the {self.encoder} encoder needs the value in a token of its own, so it can't be fused. "
                "Set fused: false, or choose an encoder with bins."
            )
        if self.fused and self.values != "bins":
            raise ValueError(f"the {self.encoder} encoder has no bins to fuse. Remove fused.")
        if self.encoder == "piecewise" and not self.fused:
            raise ValueError("the piecewise encoder gives each code bins of its own. Set fused: true.")
        if self.positions == "timestamps" and self.values in ("bins", "xval") and not self.fused:
            raise ValueError(
                "the tokens of a timestamp are added up, which would part each value from its code. "
                "Set fused: true, or choose the direction encoder."
            )
        if self.code_embeddings == "descriptions" and self.code_map in CONTROL_MAPS:
            raise ValueError(f"the codes of a {self.code_map} map have no meaning to describe. Remove code_embeddings.")
        if self.carry != "nothing" and self.positions != "timestamps":
            raise ValueError("values are carried from one timestamp to the next. Set positions: timestamps.")
        if self.values != "bins" and (self.anchoring or self.bins != 10 or self.binning != "quantile"):
            raise ValueError(f"the {self.encoder} encoder has no bins. Remove bins, binning and anchoring.")
        if self.anchoring and sum(self.anchoring) != self.bins:
            raise ValueError(
                f"anchoring {list(self.anchoring)} makes {sum(self.anchoring)} bins, not {self.bins}. "
                f"Set bins: {sum(self.anchoring)}."
            )
        return self

    @property
    def user_components(self) -> dict[str, str]:
        """The import paths of the user's code that the arm names, each with what it is."""
        named = ((getattr(self, key), kind, known) for key, (kind, known, _) in COMPONENT_KEYS.items())
        return {name: kind for name, kind, known in named if name not in known}

    @property
    def values(self) -> Values:
        """What the tokenizer makes of a value."""
        return VALUES_READ_AS[self.reads or ENCODERS[self.encoder].reads]

    @property
    def is_control(self) -> bool:
        """Whether its codes are scrambled, or its values hidden, on purpose."""
        return self.code_map in CONTROL_MAPS or self.values == "none"

    @property
    def is_the_papers(self) -> bool:
        """Whether the paper studied this input and this objective."""
        encoders = ("discrete",) if self.fused else ("discrete", "soft", "xval", "xval_affine")
        is_plain = self.binning == "quantile" and self.code_embeddings == "random"
        return self.encoder in encoders and is_plain and not self.has_frontier_axes

    @property
    def has_frontier_axes(self) -> bool:
        """Whether it has one of the inputs or objectives that docs/frontier.md describes."""
        is_new_input = self.positions != "events" or self.encoder in ("direction", "piecewise", "blind")
        return is_new_input or self.objective != "next_token"

    @property
    def untrained(self) -> Self:
        """The arm without what only training reads. Arms that agree in the rest start from the same states."""
        trained_by = {
            name: Arm.model_fields[name].default for name in ("objective", "recipe", "budget", "learning_rate")
        }
        return self if self.as_large_as else self.model_copy(update=trained_by)

    def screen(self, keep_first_tokens: bool) -> Screen:
        """Fusion and time tokens change nothing that the screen reads, unless they decide which events fit."""
        unread = {} if keep_first_tokens else {"fused": False, "time_tokens": False, "time_encoding": "tokens"}
        return Screen(self.tokenization.model_copy(update=unread), self.values == "bins" and self.encoder != "discrete")

    @property
    def tokenization(self) -> Tokenization:
        has_time_tokens = bool(TIME_ENCODINGS[self.time].gaps)
        return Tokenization(
            values=self.values,
            bins=SCORE_QUANTILES if self.values == "scores" else self.bins,
            anchoring=self.anchoring,
            fused=self.fused,
            binning=self.binning,
            time_tokens=has_time_tokens,
            time_encoding=self.time if has_time_tokens else "tokens",
            cohort=self.cohort,
            history=self.history,
            families=tuple(sorted(set(self.families))) if self.families else None,
            code_map=self.code_map,
            text_results=self.text_results,
        )
