"""Turn events into timelines with a fitted tokenizer: a look-up and an interleave."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from repbench.cohort.admissions import in_cohort
from repbench.cohort.events import BODY_SLOT, DISCHARGE_SLOT, microseconds
from repbench.errors import RepbenchError
from repbench.io.timelines import END, SCHEMA, START, UNKNOWN
from repbench.tokens.encoding import NONE, Array, Encoding
from repbench.tokens.fit import in_timeline
from repbench.tokens.time_gaps import MINUTE, SHORTEST_GAP, gap_classes
from repbench.tokens.tokenizer import FIRST_TIME_TOKEN, Tokenizer

TOKENIZED_COLUMNS = ("admission_id", "slot", "offset", "code", "value")
ADMISSION_COLUMNS = ("subject_id", "admission_id", "split", "icu")
# The counts that the preflight page shows.
MASKED_COUNTS = ("admissions", "unseen_codes", "rare_codes", "early_timelines_cut_short")
# A block this small stays in the cache.
EVENTS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class Window:
    """What the early timeline may hold."""

    observation_hours: float
    context: int
    keep_first_tokens: bool = False


def tokenize(
    tokenizer: Tokenizer, events: pl.DataFrame, admissions: pl.DataFrame, codes: pl.DataFrame, window: Window
) -> tuple[pa.Table, dict[str, int]]:
    """One shard's timelines, and counts of what they lose."""
    first = np.flatnonzero(events["slot"].to_numpy() == 0)
    cohort = in_cohort(admissions.select(ADMISSION_COLUMNS), tokenizer.spec.cohort)
    ids = events["admission_id"].gather(first)
    # The shard's few admissions are hashed, and not the cohort's many.
    own = cohort.filter(pl.col("admission_id").is_in(ids.implode()))
    heads = ids.to_frame().join(own, on="admission_id", maintain_order="left")
    is_wanted = ids.is_in(own["admission_id"].implode()).to_numpy().repeat(np.diff(first, append=len(events)))
    encoding, is_read = Encoding(tokenizer, codes), codes.select(in_timeline(tokenizer.spec)).to_series().to_numpy()

    def block(start: int, end: int) -> tuple[tuple[Array, ...], dict[str, Any]]:
        columns = {name: events[name][start:end].to_numpy() for name in ("slot", "offset", "code", "value")}
        is_kept = is_wanted[start:end] & is_read.take(columns["code"])
        kept = columns if is_kept.all() else {name: column[is_kept] for name, column in columns.items()}
        return _block(encoding, window, **kept)

    edges = [0, *first[1:][np.diff(first // EVENTS_PER_BLOCK) > 0], len(events)]
    blocks, counts = zip(*starmap(block, pairwise(edges)), strict=True)
    *flat, lengths, prefix_end, early_start, early_end = map(np.concatenate, zip(*blocks, strict=True))

    lists = [pa.LargeListArray.from_arrays(_arrow(_sums_before(lengths)), _arrow(each)) for each in flat]
    identity = [heads["admission_id"].to_arrow(), heads["split"].to_arrow().cast(pa.string())]
    table = pa.Table.from_arrays([*identity, *lists, *map(_arrow, (prefix_end, early_start, early_end))], schema=SCHEMA)
    # Each count is by admission. A patient is in one shard, so the shards' numbers of patients add up.
    by_admission = {name: np.concatenate([own[name] for own in counts]) for name in counts[0]}
    totals = {name: int(each.sum()) for name, each in by_admission.items()}
    patients = {
        f"{name}_patients": heads["subject_id"].filter(by_admission[name] > 0).n_unique() for name in MASKED_COUNTS
    }
    return table, totals | patients


def _arrow(numbers: Array) -> pa.Array:
    """By way of Polars, because pa.array imports pandas, which takes as long as a million events."""
    return pl.Series(numbers).to_arrow()


def _block(
    encoding: Encoding, window: Window, slot: Array, offset: Array, code: Array, value: Array
) -> tuple[tuple[Array, ...], dict[str, Any]]:
    """Whole admissions: their tokens, values and minutes end to end, their lengths, and their early parts."""
    is_first = slot == 0
    first, last = np.flatnonzero(is_first), np.flatnonzero(slot == DISCHARGE_SLOT)

    # Results can be stored after discharge. The discharge token still comes last, and time never runs back to it.
    offset = offset.copy()
    offset[last] = np.maximum(offset[last], offset[last - 1])
    gaps = np.diff(offset, prepend=0)
    has_gap = (gaps >= SHORTEST_GAP) & (slot >= BODY_SLOT)
    coded = encoding.encode(code, value)
    coded.value_token[last] = END

    # An event is its code's token, perhaps with one before it and one after it.
    has_before, has_after = is_first | (has_gap & encoding.spec.time_tokens), coded.value_token != NONE
    widths = np.int8(1) + has_before + has_after
    token_start = _sums_before(widths)
    token_last = token_start[1:] - 1
    tokens, values = np.empty(token_start[-1], np.int32), np.full(token_start[-1], np.nan, np.float32)
    # Where nothing comes after the code, the next line overwrites this one's NONE.
    tokens[token_last], values[token_last] = coded.value_token, coded.value
    tokens[token_last - has_after] = coded.token
    opened = np.flatnonzero(has_before)
    tokens[token_start[opened]] = np.where(is_first[opened], START, FIRST_TIME_TOKEN + gap_classes(gaps[opened]))
    minutes = np.repeat((np.maximum(offset, 0) // MINUTE).astype(np.int32), widths)

    early = np.flatnonzero((slot == BODY_SLOT) & (offset <= microseconds(window.observation_hours)))
    body = first + BODY_SLOT
    cut = body + np.searchsorted(early, last) - np.searchsorted(early, first)
    # The widest form that any arm can give each event, so that all arms keep the same ones.
    widest = np.int8(1) + np.isfinite(value) + has_gap + is_first
    kept = body if window.keep_first_tokens else _latest_that_fit(widest, first, body, cut, window.context)
    prefix_end, early_start, whole_early_end, lengths = (
        token_start[row] - token_start[first] for row in (body, kept, cut, last + 1)
    )
    early_end = np.minimum(whole_early_end, window.context) if window.keep_first_tokens else whole_early_end

    def by_admission(is_counted: Array) -> Array:
        return np.diff(np.searchsorted(np.flatnonzero(is_counted), last + 1), prepend=0)

    counts = {
        "admissions": np.ones(len(first), np.int64),
        "tokens": lengths,
        "unseen_codes": by_admission(coded.token == UNKNOWN),
        "rare_codes": by_admission(encoding.is_rare_token.take(coded.token)),
        "values_without_statistics": by_admission(coded.lost_value),
        "early_timelines_cut_short": (kept > body) | (early_end < whole_early_end),
        "early_tokens_left_out": early_start - prefix_end + whole_early_end - early_end,
    }
    return (tokens, values, minutes, lengths, prefix_end, early_start, early_end), counts


def _sums_before(widths: Array) -> Array:
    sums = np.zeros(len(widths) + 1, np.int64)
    sums[1:] = widths
    return np.cumsum(sums, out=sums)


def _latest_that_fit(widths: Array, first: Array, body: Array, cut: Array, context: int) -> Array:
    """For each admission, the earliest event from which all up to the cut fit beside the prefix."""
    before = _sums_before(widths)
    room = context - (before[body] - before[first])
    if (room < 0).any():
        raise RepbenchError(f"A context of {context} tokens can't hold a timeline's prefix. Raise the size's context.")
    return np.maximum(body, np.searchsorted(before, before[cut] - room))
