"""Turn events into timelines with a fitted tokenizer: a look-up and an interleave."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from repbench.cohort.admissions import in_cohort
from repbench.cohort.events import BODY_SLOT, DISCHARGE_SLOT
from repbench.cohort.sample_events import SampleEvents
from repbench.config.time_encodings import MIN_GAP, MINUTE, TIME_ENCODINGS
from repbench.errors import RepbenchError
from repbench.io.schemas import SAMPLE_KEYS
from repbench.io.timelines import END, START, UNKNOWN, Timeline
from repbench.tokens.fit import is_tokenized
from repbench.tokens.lookup import NONE, Array, EncodedEvents, TokenLookup
from repbench.tokens.tokenizer import FIRST_TIME_TOKEN, Tokenizer

# The counts that the preflight page shows.
MASKED_COUNTS = ("admissions", "unseen_codes", "rare_codes")
# A block this small stays in the cache.
EVENTS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class Window:
    """How much a model reads at a prediction time."""

    context: int
    keep_first_tokens: bool = False


class _Interleaved(NamedTuple):
    """The tokens of several timelines, end to end."""

    flat: Timeline
    token_start: Array  # Of each event, and where the last one ends.
    encoded: EncodedEvents


def tokenize(
    tokenizer: Tokenizer, events: pl.DataFrame, members: pl.DataFrame, codes: pl.DataFrame
) -> tuple[pa.Table, dict[str, int]]:
    """One shard's whole timelines, and counts of what they lose. `members` are the admissions, or the patients."""
    key, starts = events.columns[0], np.flatnonzero(events["slot"].to_numpy() == 0)
    ids = events[key].gather(starts)
    cohort = in_cohort(members, tokenizer.spec.cohort).select(list(dict.fromkeys([key, "subject_id", "split"])))
    # Filtering first hashes the shard's few timelines, and not the cohort's many.
    cohort = cohort.filter(pl.col(key).is_in(ids.implode()))
    tokenized = ids.to_frame().join(cohort, on=key, maintain_order="left")
    is_in_cohort = ids.is_in(cohort[key].implode()).to_numpy().repeat(np.diff(starts, append=len(events)))
    is_code_read = codes.select(is_tokenized(tokenizer.spec)).to_series().to_numpy()
    lookup = TokenLookup(tokenizer, codes)

    def tokenize_rows(start: int, end: int) -> tuple[Timeline, dict[str, Array]]:
        columns = {name: events[name][start:end].to_numpy() for name in ("slot", "offset", "code", "value")}
        is_kept = is_in_cohort[start:end] & is_code_read.take(columns["code"])
        kept = columns if is_kept.all() else {name: column[is_kept] for name, column in columns.items()}
        block = _interleave(lookup, **kept)
        return block.flat, _count_by_timeline(block, np.flatnonzero(kept["slot"] == DISCHARGE_SLOT) + 1, lookup)

    # Blocks begin where timelines do.
    edges = [0, *starts[1:][np.diff(starts // EVENTS_PER_BLOCK) > 0], len(events)]
    blocks, block_counts = zip(*starmap(tokenize_rows, pairwise(edges)), strict=True)
    by_timeline = {name: np.concatenate([counts[name] for counts in block_counts]) for name in block_counts[0]}
    totals = {name: int(counts.sum()) for name, counts in by_timeline.items()}
    # A patient is in one shard, so the shards' numbers of patients add up.
    for name in MASKED_COUNTS:
        totals[f"{name}_patients"] = tokenized["subject_id"].filter(by_timeline[name] > 0).n_unique()
    return _table(tokenized, Timeline.join(blocks), by_timeline["tokens"]), totals


def tokenize_samples(
    tokenizer: Tokenizer, events: SampleEvents, window: Window, renamed: pl.DataFrame | None = None
) -> Iterator[pa.Table]:
    """The samples' early timelines, a block at a time, each with its number of `tokens_left_out` to fit the window.

    `renamed` is another site's table of codes, under the names that they have in the tokenizer.
    """
    is_code_read = events.codes.select(is_tokenized(tokenizer.spec)).to_series().to_numpy()
    lookup = TokenLookup(tokenizer, events.codes if renamed is None else renamed)
    for samples, early in events.blocks():
        is_read = is_code_read.take(early["code"].to_numpy())
        columns = {name: early[name].to_numpy()[is_read] for name in early.columns}
        block = _interleave(lookup, **columns)
        is_kept = _within_window(block, window, columns)
        edges = block.token_start[np.append(np.flatnonzero(columns["slot"] == 0), len(columns["slot"]))]
        lengths = np.diff(_offsets(is_kept)[edges])
        keys = samples.select("sample_id", *SAMPLE_KEYS.names()[:-1], "split", tokens_left_out=np.diff(edges) - lengths)
        yield _table(keys, Timeline._make(array[is_kept] for array in block.flat), lengths)


def _table(keys: pl.DataFrame, flat: Timeline, lengths: Array) -> pa.Table:
    table, offsets = keys.to_arrow(), _arrow(_offsets(lengths))
    for name, array in flat._asdict().items():
        table = table.append_column(name, pa.LargeListArray.from_arrays(offsets, _arrow(array)))
    return table


def _arrow(numbers: Array) -> pa.Array:
    """Convert by way of Polars, because pa.array imports pandas, which takes as long as a million events."""
    return pl.Series(numbers).to_arrow()


def _interleave(lookup: TokenLookup, slot: Array, offset: Array, code: Array, value: Array) -> _Interleaved:
    """Tokenize timelines that each begin with their prefix. A whole one ends with its discharge."""
    is_first, last = slot == 0, np.flatnonzero(slot == DISCHARGE_SLOT)

    # Results can be stored after discharge. The discharge token still comes last, and time never runs back to it.
    offset = offset.copy()
    offset[last] = np.maximum(offset[last], offset[last - 1])
    gaps = np.diff(offset, prepend=0)
    encoded = lookup.encode(code, value)
    encoded.value_token[last] = END

    gap_edges = list(TIME_ENCODINGS[lookup.spec.time_encoding].gaps.values())
    has_time_token = (gaps >= gap_edges[0]) & (slot >= BODY_SLOT) if lookup.spec.time_tokens else False

    # An event is its code's token, perhaps with one before it and one after it.
    has_before, has_after = is_first | has_time_token, encoded.value_token != NONE
    widths = np.int8(1) + has_before + has_after
    token_start = _offsets(widths)
    token_last = token_start[1:] - 1
    tokens, values = np.empty(token_start[-1], np.int32), np.full(token_start[-1], np.nan, np.float32)
    # Where nothing comes after the code, it takes the number, and the next line overwrites this one's NONE.
    tokens[token_last], values[token_last] = encoded.value_token, encoded.value
    tokens[token_last - has_after] = encoded.token
    opened = np.flatnonzero(has_before)
    time_tokens = FIRST_TIME_TOKEN + np.searchsorted(gap_edges, gaps[opened], side="right") - 1
    tokens[token_start[opened]] = np.where(is_first[opened], START, time_tokens)
    minutes = np.repeat((np.maximum(offset, 0) // MINUTE).astype(np.int32), widths)
    return _Interleaved(Timeline(tokens, values, minutes), token_start, encoded)


def _count_by_timeline(block: _Interleaved, ends: Array, lookup: TokenLookup) -> dict[str, Array]:
    """`ends` has the event after each timeline's last."""

    def count(is_counted: Array) -> Array:
        return np.diff(np.searchsorted(np.flatnonzero(is_counted), ends), prepend=0)

    return {
        "admissions": np.ones(len(ends), np.int64),
        "tokens": np.diff(block.token_start[ends], prepend=0),
        "unseen_codes": count(block.encoded.token == UNKNOWN),
        "rare_codes": count(lookup.is_rare_token.take(block.encoded.token)),
        "values_without_statistics": count(block.encoded.lost_value),
    }


def _within_window(block: _Interleaved, window: Window, events: dict[str, Array]) -> Array:
    """Which tokens a model reads: each timeline's first, or its prefix and the latest events that fit."""
    slot, widths = events["slot"], np.diff(block.token_start)
    if not window.keep_first_tokens:
        return latest_that_fit(slot, events["offset"], events["value"], window.context).repeat(widths)
    starts = np.maximum.accumulate(block.token_start[:-1] * (slot == 0)).repeat(widths)
    return np.asarray(np.arange(len(starts)) - starts < window.context)


def latest_that_fit(slot: Array, offset: Array, value: Array, context: int) -> Array:
    """Which events of some early timelines are in their prefix, or among the latest that fit after it."""
    first = np.flatnonzero(slot == 0)
    events, has_gap = np.diff(first, append=len(slot)), (np.diff(offset, prepend=0) >= MIN_GAP) & (slot == BODY_SLOT)
    # The widest form that any arm can give each event, so that all arms keep the same ones.
    before = _offsets(np.int8(1) + np.isfinite(value) + has_gap + (slot == 0))
    room = context - (before[first + BODY_SLOT] - before[first])
    if (room < 0).any():
        raise RepbenchError(f"A context of {context} tokens can't hold a timeline's prefix. Raise the size's context.")
    return np.asarray((before[:-1] >= (before[first + events] - room).repeat(events)) | (slot < BODY_SLOT))


def _offsets(widths: Array) -> Array:
    """Where each of these widths starts when they lie end to end, and where the last one ends."""
    sums = np.zeros(len(widths) + 1, np.int64)
    sums[1:] = widths
    return np.cumsum(sums, out=sums)
