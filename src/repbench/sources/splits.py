"""Split patients by a hash of the id, so that a patient's split never depends on who else is there."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from repbench.sources.layout import SPLITS

SPLIT_EDGES = (0.7, 0.8)


def hashed_splits(subject_ids: NDArray[np.int64], seed: int, edges: tuple[float, float] = SPLIT_EDGES) -> list[str]:
    digests = (hashlib.sha256(f"{seed}:{subject}".encode()).digest() for subject in subject_ids.tolist())
    fractions = [int.from_bytes(digest[:8]) / 2**64 for digest in digests]
    return [SPLITS[index] for index in np.searchsorted(edges, fractions, side="right")]
