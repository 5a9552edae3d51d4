"""The settings of one model and its training. They are dataclasses, since a GPU image has no pydantic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build a model, but for its vocabulary."""

    hidden_size: int
    mlp_size: int
    layers: int
    heads: int
    head_size: int
    context: int
    tied_embeddings: bool = True
    encoder: str = "discrete"
    time: str = "order"
    minutes_per_position: float = 1
    encoder_code: str | None = None  # The fingerprint of a user's encoder.
    objective: str = "next_token"
    backbone: str = "llama"
    positions: str = "events"
    carry: str = "nothing"

    @property
    def forecasts(self) -> bool:
        return self.objective in ("forecast", "both")


@dataclass(frozen=True)
class Training:
    """An architecture with its recipe and its budget."""

    architecture: Architecture
    sequences: Literal["packed", "windowed"]
    optimizer: Literal["adamw", "muon"]
    per_batch: int
    accumulation: int
    weight_decay: float
    epochs: int = 1
    # Either of these takes the place of the epochs.
    tokens: float | None = None
    flops: float | None = None
    # With a patience, training stops once that many checks have not lowered the tuning loss.
    patience: int | None = None
    checks_per_epoch: int = 1
    code_vectors: str | None = None  # The file that the codes' embeddings start from.

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{**settings, "architecture": Architecture(**settings["architecture"])})
