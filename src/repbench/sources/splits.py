"""Name the splits, assign patients to them where the data does not, and choose the patients of a pilot."""

import hashlib
import heapq
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from repbench.sources.layout import SPLITS

SPLIT_EDGES = (0.7, 0.8)
SPLIT_SYNONYMS = {
    "training": "train",
    **dict.fromkeys(("tune", "val", "valid", "validation", "dev"), "tuning"),
    **dict.fromkeys(("test", "heldout", "held-out", "holdout"), "held_out"),
}


def split_name(given: str | None) -> str | None:
    """The MEDS name of a split that the data calls something like `Test` or `split=val`."""
    name = (given or "").lower().removeprefix("split=")
    return SPLIT_SYNONYMS.get(name, name) or None


def hashed_splits(subject_ids: NDArray[np.int64], seed: int, edges: tuple[float, float] = SPLIT_EDGES) -> list[str]:
    """Each patient's split, by a hash of the id, so that it never depends on who else is there."""
    digests = (hashlib.sha256(f"{seed}:{subject}".encode()).digest() for subject in subject_ids.tolist())
    fractions = [int.from_bytes(digest[:8]) / 2**64 for digest in digests]
    return [SPLITS[index] for index in np.searchsorted(edges, fractions, side="right")]


def pilot_patients(subject_ids: Iterable[int], count: int, seed: int) -> list[int]:
    """The patients with the lowest hashes, so that a larger pilot includes a smaller one.

    The hash is not that of the splits, whose lowest are all training patients.
    """
    return heapq.nsmallest(count, set(subject_ids), lambda id_: hashlib.sha256(f"pilot:{seed}:{id_}".encode()).digest())
