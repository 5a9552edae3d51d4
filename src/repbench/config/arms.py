"""An arm is a point on independent axes. Its tokenization is the part of it that decides the tokens."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from repbench.config.base import Frozen, Name
from repbench.errors import suggest

# What each value encoder needs from the tokenizer: a bin, or a placeholder with a z-score.
ENCODER_INPUTS: dict[str, Literal["bins", "xval"]] = {
    "discrete": "bins",
    "soft": "bins",
    "xval": "xval",
    "xval_affine": "xval",
}
CONTROL_MAPS = ("randomized", "freqmatched")

Cohort = Literal["all", "icu"]
Anchoring = tuple[PositiveInt, PositiveInt, PositiveInt]


class Tokenization(Frozen):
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


class ModelOverrides(Frozen):
    hidden_size: PositiveInt | None = None
    mlp_size: PositiveInt | None = None
    layers: PositiveInt | None = None
    heads: PositiveInt | None = None
    head_size: PositiveInt | None = Field(default=None, multiple_of=2)
    tied_embeddings: bool | None = None


class Budget(Frozen):
    epochs: PositiveInt = 1


class Arm(Frozen):
    bins: int = Field(default=10, ge=2, le=1000)
    anchoring: Anchoring | None = None
    fused: bool = False
    encoder: str = "discrete"
    time: Literal["order", "tokens", "rope"] = "tokens"
    code_map: Name = "native"
    cohort: Cohort = "all"
    families: tuple[Name, ...] | None = Field(default=None, min_length=1)
    recipe: Name = "windowed"
    budget: Budget = Budget()
    learning_rate: PositiveFloat | None = None
    model: ModelOverrides = ModelOverrides()

    @field_validator("encoder")
    @classmethod
    def _known_encoder(cls, encoder: str) -> str:
        if encoder not in ENCODER_INPUTS:
            raise ValueError(f"there is no encoder '{encoder}'. {suggest(encoder, ENCODER_INPUTS)}")
        return encoder

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.fused and self.encoder != "discrete":
            raise ValueError(
                f"the {self.encoder} encoder needs the value in a token of its own, so it can't be fused. "
                "Set fused: false or encoder: discrete."
            )
        if ENCODER_INPUTS[self.encoder] == "xval" and (self.anchoring or self.bins != 10):
            raise ValueError(f"the {self.encoder} encoder has no bins. Remove bins and anchoring.")
        if self.anchoring and sum(self.anchoring) != self.bins:
            raise ValueError(
                f"anchoring {list(self.anchoring)} makes {sum(self.anchoring)} bins, not {self.bins}. "
                f"Set bins: {sum(self.anchoring)}."
            )
        return self

    @property
    def tokenization(self) -> Tokenization:
        return Tokenization(
            values=ENCODER_INPUTS[self.encoder],
            bins=self.bins,
            anchoring=self.anchoring,
            fused=self.fused,
            time_tokens=self.time == "tokens",
            cohort=self.cohort,
            families=tuple(sorted(set(self.families))) if self.families else None,
            code_map=self.code_map,
        )
