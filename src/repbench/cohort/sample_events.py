"""Give each sample the events that were known at its prediction time. Models and baselines read no others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.cohort.admissions import in_cohort
from repbench.cohort.events import BODY_SLOT, DISCHARGE_SLOT, PREFIX, StoredShards, code_number, static_code
from repbench.config.patterns import UNKNOWN
from repbench.errors import RepbenchError
from repbench.io.files import StrPath
from repbench.io.frames import read_frame
from repbench.sources.layout import TRAIN

# Samples of one patient repeat the same events, so a shard's samples are taken about this many events at a time.
EVENTS_PER_BLOCK = 1 << 19


class Block(NamedTuple):
    """Some samples, and for each in turn its prefix and its events up to the prediction time.

    A sample has its `row` among all samples, its number of `events`, and the microseconds that have `elapsed` at its
    prediction time. An event has a `slot`, an `offset` on the same clock, a `code` and a `value`.
    """

    samples: pl.DataFrame
    events: pl.DataFrame


@dataclass(frozen=True)
class SampleEvents:
    """Samples with the events of their admissions, or of their patients' whole histories."""

    samples: pl.DataFrame
    shards: Iterable[pl.DataFrame]  # All of them in order, with the future too. Can be read more than once.
    codes: pl.DataFrame  # An event's `code` is a row of this table.

    @classmethod
    def open(cls, samples: StrPath, shards: Sequence[StrPath], codes: StrPath, cohort: str) -> Self:
        """The stored samples of one cohort. Refuses one that has none to fit probes on."""
        members = in_cohort(read_frame(samples, "samples"), cohort)
        if members.filter(split=TRAIN).is_empty():
            raise RepbenchError(
                f"No training sample in {samples} has been in an ICU by its prediction time. Choose later times, or "
                "arms of the cohort all."
            )
        return cls(members, StoredShards(shards), read_frame(codes, "codes"))

    @property
    def training(self) -> "SampleEvents":
        return replace(self, samples=self.samples.filter(split=TRAIN))

    def blocks(self) -> Iterator[Block]:
        return chain.from_iterable(self.blocks_by_shard())

    def blocks_by_shard(self) -> Iterator[Iterator[Block]]:
        """A patient is in one shard, and may be in several of its blocks."""
        samples = self.samples.with_row_index("row")
        for shard, events in enumerate(self.shards):
            yield _blocks(samples.filter(shard=shard), events, self.codes)


def _blocks(samples: pl.DataFrame, events: pl.DataFrame, codes: pl.DataFrame) -> Iterator[Block]:
    samples = _with_ranges(samples, events)
    prefix = samples.with_columns(code_number(static_code(name), codes).alias(f"code {name}") for name in PREFIX)
    starts = (samples["events"].cum_sum() - samples["events"]).to_numpy()
    edges = [0, *np.flatnonzero(np.diff(starts // EVENTS_PER_BLOCK)) + 1, len(samples)]
    columns = {name: events[name].to_numpy() for name in ("slot", "offset", "code", "value")}
    for start, end in pairwise(edges):
        yield Block(samples[int(start) : int(end)], _gather(prefix[int(start) : int(end)], columns))


def _with_ranges(samples: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Find each sample's events: from the row `body` of the shard, as far as its prediction time."""
    key, slot, offsets = events.columns[0], events["slot"].to_numpy(), events["offset"].to_numpy()
    first = np.flatnonzero(slot == 0)
    timelines = events[first].select(key, pl.selectors.by_name("start", require_all=False))
    timelines = timelines.with_columns(body=first + BODY_SLOT, end=np.flatnonzero(slot == DISCHARGE_SLOT))
    samples = samples.join(timelines, on=key, how="left", maintain_order="left")
    if is_history := "start" in events.columns:
        # There the admission is an event.
        samples = samples.with_columns(admission_type=pl.lit(UNKNOWN))
    elapsed = (pl.col("prediction_time") - pl.col("start" if is_history else "admitted")).dt.total_microseconds()
    samples = samples.with_columns(pl.col("body", "end").fill_null(0), elapsed=elapsed.fill_null(0))
    ranges = samples.select("body", "end", "elapsed").iter_rows()
    known = [offsets[body:end].searchsorted(time, side="right") for body, end, time in ranges]
    return samples.with_columns(events=BODY_SLOT + np.array(known, np.int64))


def _gather(samples: pl.DataFrame, columns: dict[str, NDArray[Any]]) -> pl.DataFrame:
    counts = samples["events"].to_numpy()
    place = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    is_body = place >= BODY_SLOT
    rows = (samples["body"].to_numpy().repeat(counts) + place - BODY_SLOT)[is_body]
    prefix: dict[str, Any] = {
        "slot": np.arange(BODY_SLOT),
        "offset": 0,
        "code": samples.select(f"code {name}" for name in PREFIX).to_numpy(),
        "value": np.where(np.array(PREFIX) == "age", samples["age"].to_numpy()[:, None], np.nan),
    }
    gathered = {name: np.empty(len(place), column.dtype) for name, column in columns.items()}
    for name, column in gathered.items():
        column[is_body] = columns[name][rows]
        column[~is_body] = np.broadcast_to(prefix[name], (len(samples), BODY_SLOT)).ravel()
    return pl.DataFrame(gathered, nan_to_null=True)
