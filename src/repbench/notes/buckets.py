"""Run an encoder over sequences of many lengths, in groups so alike in length that there is little padding."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from repbench.notes.ragged import Array

# One more call to an encoder costs about as much as this many padded places.
PADDING_PER_BUCKET = {"cpu": 96, "cuda": 8192}
# On a CPU, a larger bucket falls out of the cache.
PLACES_PER_BUCKET = {"cpu": 1024, "cuda": 1 << 20}

# Takes padded sequences and a mask of their real places, and gives one vector for each sequence.
Encoder = Callable[[Tensor, Tensor], Tensor]


def buckets(descending: Sequence[int], max_padding: int, max_places: int) -> Iterator[slice]:
    """Split lengths that descend into groups with little padding.

    >>> list(buckets([9, 8, 8, 3, 3, 3, 3], max_padding=2, max_places=27))
    [slice(0, 3, None), slice(3, 7, None)]
    """
    start = padding = 0
    for row, length in enumerate(descending):
        padding += descending[start] - length
        if row > start and (padding > max_padding or (row + 1 - start) * descending[start] > max_places):
            yield slice(start, row)
            start, padding = row, 0
    yield slice(start, len(descending))


def encode_by_length(
    encode: Encoder, flat: Tensor, lengths: Array, embed: Callable[[Tensor], Tensor] = lambda rows: rows
) -> Tensor:
    """One vector for each of the sequences that `flat` holds end to end. None may be empty."""
    device, order, starts = flat.device, np.argsort(-lengths, kind="stable"), np.cumsum(lengths) - lengths
    masks, places = [], []
    for bucket in buckets(lengths[order].tolist(), PADDING_PER_BUCKET[device.type], PLACES_PER_BUCKET[device.type]):
        rows = order[bucket]
        steps = np.arange(lengths[rows[0]])
        masks.append(steps < lengths[rows, None])
        places.append((starts[rows, None] + steps * masks[-1]).ravel())
    # All at once, since each look-up makes a gradient as large as all that it looks up in.
    padded = embed(take(flat, np.concatenate(places))).split([mask.size for mask in masks])
    encoded = [
        encode(group.unflatten(0, mask.shape), torch.from_numpy(mask).to(device))
        for group, mask in zip(padded, masks, strict=True)
    ]
    return take(torch.cat(encoded), np.argsort(order))


def take(rows: Tensor, indices: Array) -> Tensor:
    """`rows[indices]`, but this adds up its gradient in a fixed order on a CPU."""
    return rows.index_select(0, torch.from_numpy(indices).to(rows.device))
