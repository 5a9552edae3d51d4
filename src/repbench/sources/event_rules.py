"""Rules that say how a source's rows become events: their codes, their columns, and which rows are left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.config.patterns import SEPARATOR, UNKNOWN
from repbench.sources.exclusions import KEPT, RowCounts
from repbench.sources.layout import COLUMNS
from repbench.sources.reading import SourceReading

# A lab reports a result beyond its assay's range as text, such as <0.01. That bound stands in as the value.
SIGN = r"[<>](?:/?=| OR =)?|[≤≥]|(?:GREATER|LESS) THAN(?: OR EQUAL TO)?"
GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
UNGROUPED = r"(?:\d+(?:[.,]\d+)?|\.\d+)(?:E[+-]?\d+)?"
# What follows must not carry the number on, as a titre (1:40) or a range (5-10) does.
ENDING = r"$|[^\d.,:/-]|[.,:/-](?:$|\D)"
BOUND = rf"(?i)^\s*(?:{SIGN})\s*(?:(?<grouped>{GROUPED})|(?<ungrouped>-?{UNGROUPED}))(?:{ENDING})"
NUMBER = r"^(-?(?:\d+(?:\.\d+)?|\.\d+))$"


class SourceReason(StrEnum):
    """Why a row of any source is left out, or kept with a change."""

    NO_SUBJECT = "left out: no subject_id"
    NO_CODE = "left out: no code"
    NOT_IN_PILOT = "left out: not in the pilot"
    VALUE_FROM_BOUND = "kept: its value is a bound, given as text"
    VALUE_FROM_TEXT = "kept: its value is a number, given as text"
    FROM_COLUMN = "kept: made from a column"
    WITH_RESULT = "among those kept: with their text result"
    WITHOUT_RESULT = "among those kept: without their text, which is long or which too few patients share"
    DELAYED = "among those kept: delayed, as the site asks"


WITHOUT_CODE = {SourceReason.NO_CODE: pl.col("code").is_null()}


@dataclass(frozen=True)
class Code:
    """How a row's code is spelled. Millions of rows share a few codes, so each is spelled only once."""

    text: pl.Expr
    # Rows that agree in all of these have one code. By default they are the columns that `text` reads.
    decided_by: Sequence[pl.Expr] = ()

    def encode(self, rows: pl.DataFrame) -> tuple[pl.Series, NDArray[np.int32]]:
        """A short list of codes, which may repeat, and the index of each row's code in it."""
        parts = self.decided_by or map(pl.col, dict.fromkeys(self.text.meta.root_names()))
        groups, group_count = np.zeros(len(rows), np.int32), min(1, len(rows))
        for part in parts:
            indices, count = _factorize(rows.select(part).to_series())
            if group_count > 1:
                indices, count = _factorize(pl.Series(indices + groups * np.int64(count)))
            groups, group_count = indices, count
        example_rows = np.empty(group_count, np.uint32)
        example_rows[groups] = np.arange(len(rows), dtype=np.uint32)
        return rows[example_rows].with_columns(code=self.text)["code"].cast(pl.String), groups


@dataclass(frozen=True)
class EventRule:
    """One kind of event. Each row that meets `where` gives one, unless it is left out."""

    code: Code
    # Any of `COLUMNS` other than the subject and the code, and where each comes from.
    columns: Mapping[str, pl.Expr] = field(default_factory=dict)
    where: pl.Expr | None = None
    # Both give the test of each reason, which is an enum member. A row that is kept must have a code.
    left_out: Mapping[Any, pl.Expr] = field(default_factory=dict)
    amended: Mapping[Any, pl.Expr] = field(default_factory=dict)
    # Whether equal events become one, as for an attribute that every row of a stay repeats.
    is_distinct: bool = False
    # The result of a row without a number, such as POSITIVE.
    text: pl.Expr | None = None

    def kept_rows(self, rows: pl.DataFrame, counts: RowCounts, table: str) -> pl.DataFrame:
        """The rows that give an event. Distinct events are counted later, once the repeats are gone."""
        rows = rows if self.where is None else rows.filter(self.where)
        rows = counts.exclude(rows, table, {SourceReason.NO_SUBJECT: pl.col("subject_id").is_null(), **self.left_out})
        if not self.is_distinct:
            counts.add_rows(table, KEPT, counts.exclude(rows, table, self.amended))
        return rows

    def events(self, kept_rows: pl.DataFrame) -> pl.DataFrame:
        """The events' columns, other than the code."""
        given = {"subject_id": pl.col("subject_id"), **self.columns}
        return kept_rows.select(value.cast(COLUMNS[name]).alias(name) for name, value in given.items())

    def with_texts(self, reading: SourceReading, result: str, *comments: str) -> "EventRule":
        """The same rule, with what the reading takes from these columns: a bound from any, a number, or a result."""
        # The patterns are slow, and most rows have a value already.
        lacks_value = self.columns["numeric_value"].is_null()
        rule, texts = self, [pl.when(lacks_value).then(column) for column in (result, *comments)]
        if reading.bounded_results == "use_bound":
            rule = rule._with_value(pl.coalesce(map(bound_in, texts)), SourceReason.VALUE_FROM_BOUND)
        if reading.text_results == "keep":
            rule = rule._with_value(texts[0].str.extract(NUMBER).cast(pl.Float64), SourceReason.VALUE_FROM_TEXT)
        return rule.with_result(reading, pl.col(result))

    def with_result(self, reading: SourceReading, text: pl.Expr) -> "EventRule":
        return replace(self, text=text) if reading.text_results == "keep" else self

    def _with_value(self, value: pl.Expr, reason: SourceReason) -> "EventRule":
        """The same rule, in which an event without a value takes this one, and is counted for this reason."""
        given = self.columns["numeric_value"]
        amended = {**self.amended, reason: given.is_null() & value.is_not_null()}
        return replace(self, columns={**self.columns, "numeric_value": pl.coalesce(given, value)}, amended=amended)


def code_from(prefix: str, *parts: str | pl.Expr) -> Code:
    """The prefix and these columns, joined by //."""
    columns = (pl.col(part) if isinstance(part, str) else part for part in parts)
    texts = (column.cast(pl.String).fill_null(UNKNOWN) for column in columns)
    return Code(pl.concat_str(pl.lit(prefix), *texts, separator=SEPARATOR))


def bound_in(text: pl.Expr) -> pl.Expr:
    """The bound that opens each text, or null.

    >>> texts = ["<0.01.  Verified.", "GREATER THAN 70,000", "> 0,5 mg/L", "<1:40", "Normal <3"]
    >>> pl.DataFrame({"text": texts}).select(bound_in(pl.col("text"))).to_series().to_list()
    [0.01, 70000.0, 0.5, None, None]
    """
    found = text.str.extract_groups(BOUND).struct
    grouped, ungrouped = found.field("grouped"), found.field("ungrouped")
    return pl.coalesce(grouped.str.replace_all(",", ""), ungrouped.str.replace(",", ".")).cast(pl.Float64)


def _factorize(column: pl.Series) -> tuple[NDArray[np.int32], int]:
    """A number for each value, equal where the values are, and how many distinct values there are."""
    encoded = column.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode(null_encoding="encode")
    return pl.Series(encoded.indices).to_numpy(), len(encoded.dictionary)
