"""Describe the stored tokens of one admission, event by event, with what each value token stands for."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from repbench.config.arms import Arm
from repbench.config.settings import Settings
from repbench.errors import RepbenchError
from repbench.io.timelines import END, START, Timelines
from repbench.tokens.apply import Window, latest_that_fit
from repbench.tokens.fit import is_tokenized
from repbench.tokens.tokenizer import FIRST_TIME_TOKEN, Tokenizer

Row = Mapping[str, Any]
NOT_READ = "(not read)"


def describe_events(results: Path, name: str, settings: Settings, admission: Row, events: pl.DataFrame) -> list[str]:
    """The arm's tokens for each event, as text. The column `known` marks the events up to the prediction time."""
    arm = settings.arms[name]
    if arm.cohort == "icu" and not admission["icu"]:
        raise RepbenchError(f"{name} reads only admissions with an ICU stay, and this has none. Choose another.")
    path = results / "vocab" / arm.tokenization.name / "tokenizer.json"
    folder = results / "tokens" / arm.tokenization.name
    stored = _stored_row(folder, admission["admission_id"])
    if not stored or not path.is_file():
        raise RepbenchError(f"{folder} does not hold this timeline. Run an experiment that has {name}, and try again.")
    tokenizer = Tokenizer.load(path)
    is_read, spans = events.select(is_tokenized(tokenizer.spec)).to_series(), list(_spans(tokenizer, stored["tokens"]))
    if len(spans) != is_read.sum():
        raise RepbenchError(f"{folder} was made from other events than the cohort now has. Run the workflow again.")
    read = events.filter(is_read)
    read = read.with_columns(unread=_outside_context(read, spans, Window(**settings.window)))
    texts = (_describe(tokenizer, arm, stored, *each) for each in zip(spans, read.to_dicts(), strict=True))
    return [next(texts) if has_tokens else NOT_READ for has_tokens in is_read]


def _outside_context(events: pl.DataFrame, spans: list[range], window: Window) -> pl.Series:
    """For each event that is known at the prediction time but does not fit, where it lies."""
    early = events.filter("known")
    if window.keep_first_tokens:
        notes = ["past the context" if span.stop > window.context else None for span in spans[: len(early)]]
    else:
        slot, offset, value = (early[name].to_numpy() for name in ("slot", "offset", "value"))
        fits = latest_that_fit(slot, offset, value, window.context)
        notes = [None if each else "before the context" for each in fits]
    return pl.Series(notes + [None] * (len(events) - len(early)), dtype=pl.String)


def _stored_row(folder: Path, admission_id: int) -> Row | None:
    """The admission's `tokens`, `values` and `minutes`, as lists."""
    for path in sorted(folder.glob("[!.]*.arrow")):
        if admission_id in (timelines := Timelines.open([path])).ids:
            row = int(timelines.ids.searchsorted(admission_id))
            return {name: array.tolist() for name, array in timelines[row]._asdict().items()}
    return None


def _spans(tokenizer: Tokenizer, tokens: list[int]) -> Iterator[range]:
    """Each event's positions: its code, any [START] or time token before it, and any value or [END] after it."""
    layout = tokenizer.vocabulary.layout
    start = 0
    for position in range(1, len(tokens)):
        before, token = tokens[position - 1 : position + 1]
        follows = token == END or 0 <= token - layout.first_value_token < layout.value_tokens
        if not follows and before != START and not FIRST_TIME_TOKEN <= before < layout.first_value_token:
            yield range(start, position)
            start = position
    yield range(start, len(tokens))


def _describe(tokenizer: Tokenizer, arm: Arm, stored: Row, span: range, event: Row) -> str:
    names = [tokenizer.vocabulary.names[stored["tokens"][position]] for position in span]
    notes = list(_value_notes(tokenizer, arm, event, names[-1], stored["values"][span[-1]]))
    if arm.positions == "timestamps":
        notes.append(f"timestamp {len(set(stored['minutes'][: span.stop]))}")
    if arm.time == "rope":
        notes.append(f"position {stored['minutes'][span[-1]] / arm.minutes_per_position:.7g}")
    if event["unread"]:
        notes.append(event["unread"])
    return " ".join(names) + (f" ({', '.join(notes)})" if notes else "")


def _value_notes(tokenizer: Tokenizer, arm: Arm, event: Row, last_name: str, number: float) -> Iterator[str]:
    code = tokenizer.name_of(event["code"], event["family"])
    if event["value"] is None or arm.values == "none":
        return
    if code in tokenizer.medians_and_scales:
        yield f"z = {number:+.2f}"
    elif code in tokenizer.breakpoints and arm.values == "scores":
        yield f"normal score {number:+.2f}"
    elif code in tokenizer.breakpoints:
        index = int(last_name.rpartition("[Q")[2].removesuffix("]"))
        edges = [-math.inf, *tokenizer.breakpoints[code], math.inf]
        yield _interval(edges[index], edges[index + 1])
        if arm.encoder == "piecewise" and number < 1:
            yield f"{number:.0%} through it"
        if arm.encoder == "soft" and number < 1:
            # A fused vocabulary has no token for a bin that repeated breakpoints leave empty.
            below = edges.index(edges[index]) - 1 if arm.fused else index - 1
            yield f"{1 - number:.0%} Q{below} + {number:.0%} Q{index}"
    else:
        yield "value lost: too few training patients have one"


def _interval(low: float, high: float) -> str:
    """A bin as an inequality. An anchored bin ends just above the upper limit of normal, which so counts as normal.

    >>> _interval(3.5, 4.1), _interval(-math.inf, 3.5), _interval(float(np.nextafter(np.float32(5), np.inf)), math.inf)
    ('3.5 <= x < 4.1', 'x < 3.5', '5 < x')
    """

    def is_just_above(edge: float) -> bool:
        return bool(np.float32(edge) == np.nextafter(np.float32(_rounded(edge, 4)), np.float32(np.inf)))

    left = "" if math.isinf(low) else f"{_rounded(low):g} {'<' if is_just_above(low) else '<='} "
    right = "" if math.isinf(high) else f" {'<=' if is_just_above(high) else '<'} {_rounded(high):g}"
    return f"{left}x{right}"


def _rounded(edge: float, digits: int = 6) -> float:
    """Round an edge to significant digits. The float just above zero becomes zero."""
    return float(f"{round(edge, 30):.{digits}g}")
