"""Turn events into timelines with a fitted tokenizer: a look-up and an interleave."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from repbench.cohort.admissions import in_cohort
from repbench.cohort.events import BODY_SLOT, DISCHARGE_SLOT, microseconds
from repbench.config.time_encodings import MIN_GAP, MINUTE, TIME_ENCODINGS
from repbench.errors import RepbenchError
from repbench.io.timelines import END, SCHEMA, START, UNKNOWN
from repbench.tokens.fit import is_tokenized
from repbench.tokens.lookup import NONE, Array, TokenLookup
from repbench.tokens.tokenizer import FIRST_TIME_TOKEN, Tokenizer

TOKENIZED_COLUMNS = ("admission_id", "slot", "offset", "code", "value")
ADMISSION_COLUMNS = ("subject_id", "admission_id", "split", "icu")
# The counts that the preflight page shows.
MASKED_COUNTS = ("admissions", "unseen_codes", "rare_codes", "early_timelines_cut_short")
# A block this small stays in the cache.
EVENTS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class Window:
    """The limits of the early timeline, which is what a model reads at the prediction time."""

    observation_hours: float
    context: int
    keep_first_tokens: bool = False


def tokenize(
    tokenizer: Tokenizer, events: pl.DataFrame, admissions: pl.DataFrame, codes: pl.DataFrame, window: Window
) -> tuple[pa.Table, dict[str, int]]:
    """One shard's timelines, and counts of what they lose."""
    starts = np.flatnonzero(events["slot"].to_numpy() == 0)
    ids = events["admission_id"].gather(starts)
    cohort = in_cohort(admissions.select(ADMISSION_COLUMNS), tokenizer.spec.cohort)
    # Filtering first hashes the shard's few admissions, and not the cohort's many.
    cohort = cohort.filter(pl.col("admission_id").is_in(ids.implode()))
    tokenized = ids.to_frame().join(cohort, on="admission_id", maintain_order="left")
    is_in_cohort = ids.is_in(cohort["admission_id"].implode()).to_numpy().repeat(np.diff(starts, append=len(events)))
    is_code_read = codes.select(is_tokenized(tokenizer.spec)).to_series().to_numpy()
    encoding = TokenLookup(tokenizer, codes)

    def tokenize_rows(start: int, end: int) -> tuple[tuple[Array, ...], dict[str, Any]]:
        columns = {name: events[name][start:end].to_numpy() for name in ("slot", "offset", "code", "value")}
        is_kept = is_in_cohort[start:end] & is_code_read.take(columns["code"])
        kept = columns if is_kept.all() else {name: column[is_kept] for name, column in columns.items()}
        return _tokenize_block(encoding, window, **kept)

    # Blocks begin where admissions do.
    edges = [0, *starts[1:][np.diff(starts // EVENTS_PER_BLOCK) > 0], len(events)]
    blocks, block_counts = zip(*starmap(tokenize_rows, pairwise(edges)), strict=True)
    tokens, values, minutes, lengths, *early_bounds = map(np.concatenate, zip(*blocks, strict=True))
    offsets = _arrow(_offsets(lengths))
    columns = [
        tokenized["admission_id"].to_arrow(),
        tokenized["split"].to_arrow().cast(pa.string()),
        *(pa.LargeListArray.from_arrays(offsets, _arrow(flat)) for flat in (tokens, values, minutes)),
        *map(_arrow, early_bounds),
    ]

    by_admission = {name: np.concatenate([counts[name] for counts in block_counts]) for name in block_counts[0]}
    totals = {name: int(counts.sum()) for name, counts in by_admission.items()}
    # A patient is in one shard, so the shards' numbers of patients add up.
    for name in MASKED_COUNTS:
        totals[f"{name}_patients"] = tokenized["subject_id"].filter(by_admission[name] > 0).n_unique()
    return pa.Table.from_arrays(columns, schema=SCHEMA), totals


def _arrow(numbers: Array) -> pa.Array:
    """Convert by way of Polars, because pa.array imports pandas, which takes as long as a million events."""
    return pl.Series(numbers).to_arrow()


def _tokenize_block(
    encoding: TokenLookup, window: Window, slot: Array, offset: Array, code: Array, value: Array
) -> tuple[tuple[Array, ...], dict[str, Any]]:
    """Tokenize complete admissions. Returns their columns of `SCHEMA`, with lists flat, and counts by admission."""
    is_first = slot == 0
    first, last = np.flatnonzero(is_first), np.flatnonzero(slot == DISCHARGE_SLOT)

    # Results can be stored after discharge. The discharge token still comes last, and time never runs back to it.
    offset = offset.copy()
    offset[last] = np.maximum(offset[last], offset[last - 1])
    gaps = np.diff(offset, prepend=0)
    has_gap = (gaps >= MIN_GAP) & (slot >= BODY_SLOT)
    encoded = encoding.encode(code, value)
    encoded.value_token[last] = END

    gap_edges = list(TIME_ENCODINGS[encoding.spec.time_encoding].gaps.values())
    has_time_token = has_gap & (gaps >= gap_edges[0]) if encoding.spec.time_tokens else False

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

    # For each admission, the first event after its prefix, and the first after the prediction time.
    early = np.flatnonzero((slot == BODY_SLOT) & (offset <= microseconds(window.observation_hours)))
    body = first + BODY_SLOT
    after_window = body + np.searchsorted(early, last) - np.searchsorted(early, first)
    # The widest form that any arm can give each event, so that all arms keep the same ones.
    widest = np.int8(1) + np.isfinite(value) + has_gap + is_first
    kept = body if window.keep_first_tokens else _latest_that_fit(widest, first, body, after_window, window.context)
    prefix_end, early_start, uncropped_end, lengths = (
        token_start[row] - token_start[first] for row in (body, kept, after_window, last + 1)
    )
    early_end = np.minimum(uncropped_end, window.context) if window.keep_first_tokens else uncropped_end

    def by_admission(is_counted: Array) -> Array:
        return np.diff(np.searchsorted(np.flatnonzero(is_counted), last + 1), prepend=0)

    counts = {
        "admissions": np.ones(len(first), np.int64),
        "tokens": lengths,
        "unseen_codes": by_admission(encoded.token == UNKNOWN),
        "rare_codes": by_admission(encoding.is_rare_token.take(encoded.token)),
        "values_without_statistics": by_admission(encoded.lost_value),
        "early_timelines_cut_short": (kept > body) | (early_end < uncropped_end),
        "early_tokens_left_out": early_start - prefix_end + uncropped_end - early_end,
    }
    return (tokens, values, minutes, lengths, prefix_end, early_start, early_end), counts


def _offsets(widths: Array) -> Array:
    """Where each of these widths starts when they lie end to end, and where the last one ends."""
    sums = np.zeros(len(widths) + 1, np.int64)
    sums[1:] = widths
    return np.cumsum(sums, out=sums)


def _latest_that_fit(widths: Array, first: Array, body: Array, after_window: Array, context: int) -> Array:
    """For each admission, the earliest event from which the rest of the window fits after the prefix."""
    before = _offsets(widths)
    room = context - (before[body] - before[first])
    if (room < 0).any():
        raise RepbenchError(f"A context of {context} tokens can't hold a timeline's prefix. Raise the size's context.")
    return np.maximum(body, np.searchsorted(before, before[after_window] - room))
