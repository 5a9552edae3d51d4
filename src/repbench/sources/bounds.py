"""A lab reports a result beyond its assay's range as text, such as `<0.01`. The bound stands in as the value."""

from dataclasses import replace

import polars as pl

from repbench.sources.event_rules import EventRule

SIGN = r"[<>](?:/?=| OR =)?|[≤≥]|(?:GREATER|LESS) THAN(?: OR EQUAL TO)?"
GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
UNGROUPED = r"(?:\d+(?:[.,]\d+)?|\.\d+)(?:E[+-]?\d+)?"
# What follows must not carry the number on, as a titre (1:40) or a range (5-10) does.
ENDING = r"$|[^\d.,:/-]|[.,:/-](?:$|\D)"
BOUND = rf"(?i)^\s*(?:{SIGN})\s*(?:(?<grouped>{GROUPED})|(?<ungrouped>-?{UNGROUPED}))(?:{ENDING})"
FROM_BOUND = "its value is a bound, given as text"


def bound_in(column: str) -> pl.Expr:
    """The bound that opens each text, or null.

    >>> texts = ["<0.01.  Verified.", "GREATER THAN 70,000", "> 0,5 mg/L", "<1:40", "Normal <3"]
    >>> pl.DataFrame({"text": texts}).select(bound_in("text")).to_series().to_list()
    [0.01, 70000.0, 0.5, None, None]
    """
    found = pl.col(column).str.extract_groups(BOUND).struct
    grouped, ungrouped = found.field("grouped"), found.field("ungrouped")
    return pl.coalesce(grouped.str.replace_all(",", ""), ungrouped.str.replace(",", ".")).cast(pl.Float64)


def value_or_bound(value: pl.Expr, *text_columns: str) -> pl.Expr:
    return pl.coalesce(value, *map(bound_in, text_columns))


def with_bounds(rule: EventRule, *text_columns: str) -> EventRule:
    """The same rule, in which an event without a value takes the first bound in these columns, and is counted."""
    given = rule.columns["numeric_value"]
    value = value_or_bound(given, *text_columns)
    return replace(
        rule,
        columns={**rule.columns, "numeric_value": value},
        amended={**rule.amended, FROM_BOUND: given.is_null() & value.is_not_null()},
    )
