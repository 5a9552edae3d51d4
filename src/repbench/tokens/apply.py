"""Turn events into timelines with a fitted tokenizer: a look-up and an interleave."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from repbench.cohort.admissions import in_cohort
from repbench.cohort.events import BODY_SLOT, DISCHARGE_SLOT, microseconds
from repbench.errors import RepbenchError
from repbench.timelines import END, SCHEMA, START, UNKNOWN
from repbench.tokens import bins
from repbench.tokens.fit import in_timeline
from repbench.tokens.time_gaps import MINUTE, gap_classes
from repbench.tokens.tokenizer import FIRST_TIME_TOKEN, Tokenizer

Array = NDArray[Any]
NONE = -1


@dataclass(frozen=True)
class Window:
    """What the early timeline may hold."""

    observation_hours: float
    context: int
    keep_first_tokens: bool = False


class Coded(NamedTuple):
    """Per event: its token, the value token that follows or NONE, and the number that goes with the later."""

    token: Array
    value_token: Array
    value: Array
    lost_value: Array


def tokenize(
    tokenizer: Tokenizer, events: pl.DataFrame, admissions: pl.DataFrame, codes: pl.DataFrame, window: Window
) -> tuple[pa.Table, dict[str, int]]:
    """One shard's timelines, and counts of what they lose."""
    admissions = in_cohort(admissions, tokenizer.spec.cohort)
    read = codes.select(in_timeline(tokenizer.spec)).to_series().to_numpy()[events["code"].to_numpy()]
    events = events.filter(read, pl.col("admission_id").is_in(admissions["admission_id"].implode()))
    slot, value = events["slot"].to_numpy(), events["value"].to_numpy()
    first, last = np.flatnonzero(slot == 0), np.flatnonzero(slot == DISCHARGE_SLOT)

    # Results can be stored after discharge. The discharge token still comes last, and time never runs back to it.
    offset = events["offset"].to_numpy().copy()
    offset[last] = np.maximum(offset[last], offset[last - 1])
    gap = np.where(slot >= BODY_SLOT, gap_classes(np.diff(offset, prepend=0)), NONE)
    coded = encode(tokenizer, codes, events["code"].to_numpy(), value)

    columns = np.full((len(events), 3), NONE, dtype=np.int32)
    if tokenizer.spec.time_tokens:
        columns[:, 0] = np.where(gap == NONE, NONE, FIRST_TIME_TOKEN + gap)
    columns[:, 1], columns[:, 2] = coded.token, coded.value_token
    columns[first, 0], columns[last, 2] = START, END
    present = columns != NONE
    widths = present.sum(axis=1)
    token_start = np.concatenate([[0], np.cumsum(widths)])
    tokens = columns[present]
    values = np.full(len(tokens), np.nan, dtype=np.float32)
    values[token_start[1:] - 1] = coded.value
    minutes = np.repeat((np.maximum(offset, 0) // MINUTE).astype(np.int32), widths)

    is_early = (slot == BODY_SLOT) & (offset <= microseconds(window.observation_hours))
    early_before = np.concatenate([[0], np.cumsum(is_early)])
    body = first + BODY_SLOT
    cut = body + early_before[last] - early_before[first]
    # The widest form that any arm can give each event, so that all arms keep the same ones.
    widest = 1 + np.isfinite(value) + (gap != NONE) + (slot == 0)
    kept = body if window.keep_first_tokens else _latest_that_fit(widest, first, body, cut, window.context)
    prefix_end, early_start, whole_early_end = (token_start[row] - token_start[first] for row in (body, kept, cut))
    early_end = np.minimum(whole_early_end, window.context) if window.keep_first_tokens else whole_early_end

    heads = events[first].select("admission_id").join(admissions, on="admission_id", maintain_order="left")
    offsets = np.append(token_start[first], len(tokens))
    lists = [pa.LargeListArray.from_arrays(offsets, pa.array(flat)) for flat in (tokens, values, minutes)]
    identity = [heads["admission_id"].to_arrow(), heads["split"].to_arrow().cast(pa.string())]
    counts = {
        "admissions": len(first),
        "tokens": len(tokens),
        "unseen_codes": np.sum(coded.token == UNKNOWN),
        "values_without_statistics": coded.lost_value.sum(),
        "early_timelines_cut_short": np.sum((kept > body) | (early_end < whole_early_end)),
        "early_tokens_left_out": np.sum(early_start - prefix_end + whole_early_end - early_end),
    }
    table = pa.table([*identity, *lists, prefix_end, early_start, early_end], schema=SCHEMA)
    return table, {name: int(count) for name, count in counts.items()}


def _latest_that_fit(widths: Array, first: Array, body: Array, cut: Array, context: int) -> Array:
    """For each admission, the earliest event from which all up to the cut fit beside the prefix."""
    before = np.concatenate([[0], np.cumsum(widths)])
    room = context - (before[body] - before[first])
    if (room < 0).any():
        raise RepbenchError(f"A context of {context} tokens can't hold a timeline's prefix. Raise the size's context.")
    return np.maximum(body, np.searchsorted(before, before[cut] - room))


def encode(tokenizer: Tokenizer, codes: pl.DataFrame, code: Array, value: Array) -> Coded:
    spec, vocabulary = tokenizer.spec, tokenizer.vocabulary
    # An unseen code takes an extra last row, which has no statistics.
    row_of = {name: row for row, name in enumerate(tokenizer.codes)}
    renamed = (tokenizer.rename(name, family) for name, family in codes.select("code", "family").rows())
    row = np.array([len(row_of) if name is None else row_of.get(name, len(row_of)) for name in renamed])[code]
    fitted, width = (
        (tokenizer.medians_and_scales, 2) if spec.values == "xval" else (tokenizer.breakpoints, spec.bins - 1)
    )
    table = np.full((len(row_of) + 1, width), np.nan)
    for name, numbers in fitted.items():
        table[row_of[name]] = numbers

    token = np.append(vocabulary.code_tokens, UNKNOWN)[row]
    value_token, number = np.full(len(code), NONE), np.full(len(code), np.nan, dtype=np.float32)
    has_value = np.isfinite(value)
    usable = has_value & ~np.isnan(table[row, 0])
    row, value = row[usable], value[usable]
    if spec.values == "xval":
        value_token[has_value] = vocabulary.layout.first_value_token
        number[usable] = bins.z_scores(value, table[row, 0], table[row, 1])
    else:
        breakpoints = table.astype(np.float32)
        assigned = bins.assign_bins(breakpoints, row, value)
        if spec.fused:
            token[usable] = vocabulary.fused_tokens[row, assigned]
        else:
            value_token[usable] = vocabulary.layout.first_value_token + assigned
        number[usable] = bins.soft_weights(breakpoints, row, value, assigned)
    return Coded(token, value_token, number, has_value & ~usable)
