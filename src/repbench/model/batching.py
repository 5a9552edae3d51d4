"""Lay sequences end to end as one batch. Nothing is padded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from repbench.io.timelines import PAD, Timeline
from repbench.model.attention import Boundaries
from repbench.training.device import to_device


@dataclass(frozen=True)
class Batch:
    tokens: Tensor
    values: Tensor
    positions: Tensor
    boundaries: Boundaries
    # The tokens to predict: all but PAD and the first of each sequence.
    targets: Tensor

    @property
    def previous_tokens(self) -> Tensor:
        """The token before each in its own sequence, or PAD."""
        return self.tokens.roll(1).index_fill(0, self.boundaries.offsets[:-1].long(), PAD)

    @classmethod
    def of(cls, sequences: Sequence[Timeline], minute_positions: bool, device: torch.device) -> Self:
        flat, lengths = Timeline.join(sequences), [sequence.length for sequence in sequences]
        order = np.concatenate([np.arange(length) for length in lengths])
        return cls(
            tokens=to_device(torch.from_numpy(flat.tokens), device).long(),
            values=to_device(torch.from_numpy(flat.values), device),
            positions=to_device(torch.from_numpy(flat.minutes if minute_positions else order), device).long(),
            boundaries=Boundaries.of(lengths, device),
            targets=to_device(torch.from_numpy(np.flatnonzero((order > 0) & (flat.tokens != PAD))), device),
        )


def runs_within(lengths: list[int], most_tokens: int) -> Iterator[range]:
    """Cut a list of lengths into runs that each fit a batch.

    >>> list(runs_within([3, 3, 5, 9, 1], 6))
    [range(0, 2), range(2, 3), range(3, 4), range(4, 5)]
    """
    start = tokens = 0
    for row, length in enumerate(lengths):
        if tokens and tokens + length > most_tokens:
            yield range(start, row)
            start, tokens = row, 0
        tokens += length
    if tokens:
        yield range(start, len(lengths))
