"""Lay sequences end to end as one batch. Nothing is padded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from repbench.model.attention import Boundaries
from repbench.timelines import PAD, Timeline


@dataclass(frozen=True)
class Batch:
    tokens: Tensor
    values: Tensor
    positions: Tensor
    boundaries: Boundaries
    # The tokens to predict: all but PAD and the first of each sequence.
    targets: Tensor

    @classmethod
    def of(cls, sequences: Sequence[Timeline], minute_positions: bool, device: torch.device) -> Self:
        flat, lengths = Timeline.join(sequences), [sequence.length for sequence in sequences]
        order = np.concatenate([np.arange(length) for length in lengths])
        return cls(
            tokens=torch.from_numpy(flat.tokens).to(device, torch.int64),
            values=torch.from_numpy(flat.values).to(device),
            positions=torch.from_numpy(flat.minutes if minute_positions else order).to(device, torch.int64),
            boundaries=Boundaries.of(lengths, device),
            targets=torch.from_numpy(np.flatnonzero((order > 0) & (flat.tokens != PAD))).to(device),
        )
