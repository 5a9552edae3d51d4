"""The base classes of baselines that are computed from events, and what the workflow gives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.arms import Tokenization
from repbench.evaluation.prediction import Array, Fitter
from repbench.io.files import StrPath
from repbench.io.frames import read_frame
from repbench.io.timelines import Timelines
from repbench.tokens.apply import TOKENIZED_COLUMNS, Window, tokenize
from repbench.tokens.tokenizer import Tokenizer

Matrix = Any  # A NumPy array, or for a `ModelBaseline` also a SciPy CSR matrix.


class Events(NamedTuple):
    """Admissions with their events. These include the events after the prediction time, which must not be used."""

    admissions: pl.DataFrame
    shards: Iterable[pl.DataFrame]  # Can be read more than once. May also hold other admissions' events.
    codes: pl.DataFrame  # An event's `code` is a row of this table.


@dataclass(frozen=True)
class StoredShards:
    """Shards of events that are read one at a time, whenever they are iterated over."""

    paths: Sequence[StrPath]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (read_frame(path, "events", TOKENIZED_COLUMNS) for path in self.paths)


class Tokenizing(NamedTuple):
    """What a baseline needs to make timelines as the reference arm does."""

    fit_tokenizer: Callable[[Tokenization], Tokenizer]
    window: Window


def early_timelines(tokenizer: Tokenizer, events: Events, window: Window) -> Timelines:
    """Tokenize in memory. Events after the prediction time are dropped first, so that all timelines fit."""
    is_late = (pl.col("slot") == BODY_SLOT) & (pl.col("offset") > microseconds(window.observation_hours))
    early = (shard.remove(is_late) for shard in events.shards)
    tables = [tokenize(tokenizer, shard, events.admissions, events.codes, window)[0] for shard in early]
    return Timelines(tables, tokenizer.vocabulary.layout)


@dataclass
class Baseline(ABC):
    """Turns events into features, with a row for each of `events.admissions`, in their order."""

    reference: Tokenization  # The reference arm's. A `ModelBaseline` gets only its cohort and families.
    observation_hours: float
    min_patients: int  # The training patients that a code needs.
    max_features: int | None = None
    tokenizing: Tokenizing | None = None  # A `ModelBaseline` gets none, as experiments share its fit.

    def fit_transform(self, events: Events) -> Matrix:
        """The features of the whole cohort. Override this to learn from the training split first."""
        return self.transform(events)

    @abstractmethod
    def transform(self, events: Events) -> Matrix:
        """The features of any admissions. The leakage audit calls this on some whose future was rewritten."""


class ModelBaseline(Baseline):
    """A baseline that fits its own model in place of the linear probes."""

    @abstractmethod
    def fitter(self, features: Matrix, training_rows: Array, tasks: Mapping[str, str], seed: int) -> Fitter:
        """A function that fits one outcome on these features."""
