"""Lay sequences end to end as one batch. Nothing is padded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from repbench.config.time_encodings import TIME_ENCODINGS
from repbench.io.timelines import PAD, Timeline
from repbench.model.attention import Boundaries
from repbench.model.measurements import opens_timestamp
from repbench.training.device import to_device


@dataclass(frozen=True)
class Batch:
    """The tokens of all its sequences, and the backbone's rows. A row is one token, or all tokens of a timestamp."""

    tokens: Tensor
    values: Tensor
    positions: Tensor  # Of the rows, for RoPE.
    boundaries: Boundaries  # In rows.
    targets: Tensor  # The places of the tokens to predict: all but PAD and those in the first row of a sequence.
    sequences: Sequence[Timeline]  # On the host, for an objective or an encoder that needs their minutes.
    rows: Tensor | None = None  # Each token's row, if tokens share rows.
    prepared: Any = None  # What the objective's `prepare` has worked out.

    @property
    def previous_tokens(self) -> Tensor:
        """The token before each in its own sequence, or PAD. Each token must have a row of its own."""
        return self.tokens.roll(1).index_fill(0, self.boundaries.offsets[:-1].long(), PAD)

    @property
    def rows_before_targets(self) -> Tensor:
        return (self.targets if self.rows is None else self.rows[self.targets]) - 1

    @classmethod
    def from_sequences(
        cls, sequences: Sequence[Timeline], time_encoding: str, device: torch.device, by_timestamp: bool = False
    ) -> Self:
        flat, minutes = Timeline.join(sequences), [sequence.minutes for sequence in sequences]
        rows: Any = slice(None)
        if by_timestamp:
            openings = list(map(opens_timestamp, minutes))
            minutes = [each[is_first] for each, is_first in zip(minutes, openings, strict=True)]
            rows = np.concatenate(openings).cumsum() - 1
        positions = order = np.concatenate([np.arange(len(each)) for each in minutes])
        if from_minutes := TIME_ENCODINGS[time_encoding].positions:
            positions = np.concatenate([from_minutes(each) for each in minutes])
        return cls(
            tokens=to_device(torch.from_numpy(flat.tokens), device).long(),
            values=to_device(torch.from_numpy(flat.values), device),
            positions=to_device(torch.from_numpy(positions), device),
            boundaries=Boundaries.from_lengths([len(each) for each in minutes], device),
            targets=to_device(torch.from_numpy(np.flatnonzero((order[rows] > 0) & (flat.tokens != PAD))), device),
            sequences=sequences,
            rows=to_device(torch.from_numpy(rows), device) if by_timestamp else None,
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
