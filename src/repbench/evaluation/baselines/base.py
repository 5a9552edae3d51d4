"""The base classes of baselines that are computed from events, and what the workflow gives them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from repbench.cohort.sample_events import SampleEvents
from repbench.config.arms import Tokenization
from repbench.evaluation.prediction import Array, Fitter
from repbench.io.timelines import Timelines
from repbench.tokens.apply import Window, tokenize_samples
from repbench.tokens.tokenizer import Tokenizer

log = logging.getLogger(__name__)

# The probes take dense features, and their time grows with the square of this.
MAX_DENSE_FEATURES = 2048
Matrix = Any  # A NumPy array, or for a `ModelBaseline` also a SciPy CSR matrix.


class Tokenizing(NamedTuple):
    """What a baseline needs to make timelines as the reference arm does."""

    fit_tokenizer: Callable[[Tokenization], Tokenizer]
    window: Window


def early_timelines(tokenizer: Tokenizer, events: SampleEvents, window: Window) -> Iterator[tuple[Array, Timelines]]:
    """The samples' timelines a block at a time, each block after its rows in `events.samples`."""
    ids = events.samples["sample_id"].to_numpy()
    order = np.argsort(ids)
    for table in tokenize_samples(tokenizer, events, window):
        if len(timelines := Timelines([table], tokenizer.vocabulary.layout)):
            yield order[np.searchsorted(ids, timelines.ids, sorter=order)], timelines


def commonest(counts: Array, limit: int, what: str) -> Array:
    """The indices of the highest `counts` that are not zero, up to `limit` of them. `what` names them in the log."""
    seen = int(np.count_nonzero(counts))
    kept = min(limit, seen)
    log.info("%s %s are read, and %s rarer ones are left out", f"{kept:,}", what, f"{seen - kept:,}")
    return np.argsort(-counts, kind="stable")[:kept]


@dataclass
class Baseline(ABC):
    """Turns events into features, with a row for each of `events.samples`, in their order."""

    reference: Tokenization  # The reference arm's. A `ModelBaseline` gets only its cohort, history and families.
    min_patients: int  # The training patients that a code needs.
    max_features: int | None = None
    tokenizing: Tokenizing | None = None  # A `ModelBaseline` gets none, as experiments share its fit.

    def fit_transform(self, events: SampleEvents) -> Matrix:
        """The features of all samples. Override this to learn from the training split first."""
        return self.transform(events)

    @abstractmethod
    def transform(self, events: SampleEvents) -> Matrix:
        """The features of any samples, from `events.blocks()`. The audit calls this on some with another future."""


class ModelBaseline(Baseline):
    """A baseline that fits its own model in place of the linear probes."""

    @abstractmethod
    def fitter(self, features: Matrix, training_rows: Array, tasks: Mapping[str, str], seed: int) -> Fitter:
        """A function that fits one outcome on these features."""
