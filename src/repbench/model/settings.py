"""Plain settings for one model and its training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Architecture:
    hidden_size: int
    mlp_size: int
    layers: int
    heads: int
    head_size: int
    context: int
    tied_embeddings: bool = True
    encoder: str = "discrete"
    minute_positions: bool = False
    minutes_per_position: float = 1
    encoder_code: str | None = None  # A fingerprint, for an encoder of the user's own.


@dataclass(frozen=True)
class Training:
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

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        return cls(**{**plain, "architecture": Architecture(**plain["architecture"])})
