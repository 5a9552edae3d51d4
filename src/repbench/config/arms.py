"""An arm is a point on independent axes. Its tokenization is the part of it that decides the tokens."""

import re
from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from repbench.config.base import FrozenModel, Name
from repbench.errors import suggest

# What each value encoder needs from the tokenizer: a bin, or a placeholder with a z-score.
ENCODER_INPUTS: dict[str, Literal["bins", "xval"]] = {
    "discrete": "bins",
    "soft": "bins",
    "xval": "xval",
    "xval_affine": "xval",
    "xval_by_code": "xval",
}
IMPORT_PATH = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*")
CONTROL_MAPS = ("randomized", "freqmatched")

Cohort = Literal["all", "icu"]
Anchoring = tuple[PositiveInt, PositiveInt, PositiveInt]


class Tokenization(FrozenModel):
    values: Literal["bins", "xval"] = "bins"
    bins: int = 10
    anchoring: Anchoring | None = None
    fused: bool = False
    time_tokens: bool = True
    cohort: Cohort = "all"
    families: tuple[Name, ...] | None = None
    code_map: Name = "native"

    @property
    def name(self) -> str:
        """
        >>> Tokenization(bins=20, anchoring=(5, 10, 5), fused=True).name
        'bins5_10_5-fused-tt'
        >>> Tokenization(time_tokens=False, cohort="icu", families=("lab", "vital"), code_map="mapped").name
        'bins10-unfused-icu-only_lab+vital-codes_mapped'
        """
        bins = "_".join(map(str, self.anchoring or [self.bins]))
        parts = [
            "xval" if self.values == "xval" else f"bins{bins}-{'fused' if self.fused else 'unfused'}",
            self.time_tokens and "tt",
            self.cohort == "icu" and "icu",
            self.families and "only_" + "+".join(self.families),
            self.code_map != "native" and f"codes_{self.code_map}",
        ]
        return "-".join(part for part in parts if part)

    @property
    def item_list(self) -> str | None:
        """Which of the site's code maps this needs. The two controls are built from `mapped`."""
        if self.code_map == "native":
            return None
        return "mapped" if self.code_map in CONTROL_MAPS else self.code_map


class ModelOverrides(FrozenModel):
    hidden_size: PositiveInt | None = None
    mlp_size: PositiveInt | None = None
    layers: PositiveInt | None = None
    heads: PositiveInt | None = None
    head_size: PositiveInt | None = Field(default=None, multiple_of=2)
    tied_embeddings: bool | None = None


class Budget(FrozenModel):
    """Without any of these, one epoch."""

    epochs: PositiveInt | None = None
    tokens: PositiveFloat | None = None
    flops: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if len(given := self.model_dump(exclude_none=True)) > 1:
            raise ValueError(f"a budget has one unit, and this has {' and '.join(given)}. Keep one.")
        return self


class Arm(FrozenModel):
    bins: int = Field(default=10, ge=2, le=1000)
    anchoring: Anchoring | None = None
    fused: bool = False
    encoder: str = "discrete"
    reads: Literal["bins", "z_scores"] | None = None
    time: Literal["order", "tokens", "rope"] = "tokens"
    minutes_per_position: PositiveFloat = 1
    code_map: Name = "native"
    cohort: Cohort = "all"
    families: tuple[Name, ...] | None = Field(default=None, min_length=1)
    recipe: Name = "windowed"
    budget: Budget = Budget()
    learning_rate: PositiveFloat | None = None
    model: ModelOverrides = ModelOverrides()
    as_large_as: Name | None = None

    @field_validator("encoder")
    @classmethod
    def _known_encoder(cls, encoder: str) -> str:
        if encoder not in ENCODER_INPUTS and not IMPORT_PATH.fullmatch(encoder):
            raise ValueError(
                f"there is no encoder '{encoder}'. {suggest(encoder, ENCODER_INPUTS)} Name your own as module:Class."
            )
        return encoder

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.has_own_encoder != bool(self.reads):
            raise ValueError("reads goes with an encoder of your own, and with no other. Give it bins or z_scores.")
        if self.minutes_per_position != 1 and self.time != "rope":
            raise ValueError("minutes_per_position has no effect without time: rope. Set that, or remove it.")
        if self.as_large_as and self.model.mlp_size:
            raise ValueError("as_large_as chooses the mlp_size. Remove one of the two.")
        if self.fused and self.values == "xval":
            raise ValueError(
                f"the {self.encoder} encoder needs the value in a token of its own, so it can't be fused. "
                "Set fused: false, or choose an encoder with bins."
            )
        if self.values == "xval" and (self.anchoring or self.bins != 10):
            raise ValueError(f"the {self.encoder} encoder has no bins. Remove bins and anchoring.")
        if self.anchoring and sum(self.anchoring) != self.bins:
            raise ValueError(
                f"anchoring {list(self.anchoring)} makes {sum(self.anchoring)} bins, not {self.bins}. "
                f"Set bins: {sum(self.anchoring)}."
            )
        return self

    @property
    def has_own_encoder(self) -> bool:
        return self.encoder not in ENCODER_INPUTS

    @property
    def values(self) -> Literal["bins", "xval"]:
        return ENCODER_INPUTS.get(self.encoder) or ("xval" if self.reads == "z_scores" else "bins")

    @property
    def tokenization(self) -> Tokenization:
        return Tokenization(
            values=self.values,
            bins=self.bins,
            anchoring=self.anchoring,
            fused=self.fused,
            time_tokens=self.time == "tokens",
            cohort=self.cohort,
            families=tuple(sorted(set(self.families))) if self.families else None,
            code_map=self.code_map,
        )
