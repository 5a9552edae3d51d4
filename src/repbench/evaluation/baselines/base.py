"""The base classes of baselines that are computed from events, and what the workflow gives them."""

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
