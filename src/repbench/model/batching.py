"""Lay sequences end to end as one batch. Nothing is padded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from repbench.config.time_encodings import TIME_ENCODINGS
from repbench.io.timelines import PAD, Timeline
from repbench.model.attention import Boundaries
from repbench.training.device import to_device


@dataclass(frozen=True)
class Batch:
    """One entry for each token of all its sequences."""

    tokens: Tensor
    values: Tensor
    positions: Tensor
    boundaries: Boundaries
    targets: Tensor  # The places of the tokens to predict: all but PAD and the first of each sequence.
    sequences: Sequence[Timeline]  # On the host, for an objective or an encoder that needs their minutes.

    @property
    def previous_tokens(self) -> Tensor:
        """The token before each in its own sequence, or PAD."""
        return self.tokens.roll(1).index_fill(0, self.boundaries.offsets[:-1].long(), PAD)

    @classmethod
    def from_sequences(cls, sequences: Sequence[Timeline], time_encoding: str, device: torch.device) -> Self:
        flat, lengths = Timeline.join(sequences), [sequence.length for sequence in sequences]
        positions = order = np.concatenate([np.arange(length) for length in lengths])
        if from_minutes := TIME_ENCODINGS[time_encoding].positions:
            positions = np.concatenate([from_minutes(sequence.minutes) for sequence in sequences])
        return cls(
            tokens=to_device(torch.from_numpy(flat.tokens), device).long(),
            values=to_device(torch.from_numpy(flat.values), device),
            positions=to_device(torch.from_numpy(positions), device),
            boundaries=Boundaries.from_lengths(lengths, device),
            targets=to_device(torch.from_numpy(np.flatnonzero((order > 0) & (flat.tokens != PAD))), device),
            sequences=sequences,
        )


def split_by_tokens(lengths: list[int], max_tokens: int) -> Iterator[range]:
    """Split sequences of these lengths into consecutive batches. One that is too long gets a batch of its own.

    >>> list(split_by_tokens([3, 3, 5, 9, 1], 6))
    [range(0, 2), range(2, 3), range(3, 4), range(4, 5)]
    """
    start = tokens = 0
    for row, length in enumerate(lengths):
        if tokens and tokens + length > max_tokens:
            yield range(start, row)
            start, tokens = row, 0
        tokens += length
    if tokens:
        yield range(start, len(lengths))
