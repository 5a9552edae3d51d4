"""Make events of a MEDS dataset's rows, with what its site says of the columns beyond the standard ones."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial

import polars as pl

from repbench.config.patterns import SEPARATOR, matching
from repbench.config.site import Columns
from repbench.io.conversions import Kind
from repbench.sources.event_rules import WITHOUT_CODE, Code, EventRule
from repbench.sources.reading import SourceReading

END_PREFIX, DESTINATION_PREFIX = "END//", "DISCHARGED_TO//"

NUMERIC_VALUE = pl.col("numeric_value")


class MedsReason(StrEnum):
    NO_END = "left out: the end of a stay, which has no time"


def columns_and_rules(
    columns: Columns, reading: SourceReading, has_text: bool
) -> tuple[dict[str, Kind], list[EventRule]]:
    """The optional columns to read at a site, and the rules that make events of its rows."""
    low, high = columns.reference_range or (None, None)
    renamed: list[tuple[str | None, str, Kind]] = [
        ("numeric_value", "numeric_value", "number"),
        (columns.admission_id, "hadm_id", "key"),
        (columns.onset_time, "onset_time", "time"),
        (low, "ref_range_lower", "number"),
        (high, "ref_range_upper", "number"),
    ]
    optional: dict[str, Kind] = {theirs.lower(): kind for theirs, _, kind in renamed if theirs}
    optional |= {column.lower(): "category" for column in [columns.unit, columns.table, *columns.as_events] if column}
    kept = {"time": pl.col("time")} | {ours: _column(theirs) for theirs, ours, _ in renamed if theirs}
    event = EventRule(event_code(columns), kept, left_out=WITHOUT_CODE)
    if has_text:
        optional.setdefault("text_value", "text")
        event = event.with_texts(reading, "text_value")
    rules = [replace(event, code=event_code(columns, event.columns["numeric_value"]))]
    time_and_stay = {name: value for name, value in kept.items() if name in ("time", "hadm_id")}
    for column, prefix in columns.as_events.items():
        code, is_given = Code(pl.lit(f"{prefix}//") + _column(column)), _column(column).is_not_null()
        rules.append(EventRule(code, time_and_stay, is_given & pl.col("subject_id").is_not_null(), is_distinct=True))
    if columns.end_time and reading.timing:
        optional[columns.end_time.lower()] = "time"
        patterns = [*reading.timing.roles["admission"], *reading.timing.roles["icu_admission"]]
        begins_stay = _with_table(columns).map_batches(partial(_fit_any, patterns), pl.Boolean)
        end = _column(columns.end_time)
        code, left_out = Code(END_PREFIX + _with_table(columns)), {MedsReason.NO_END: end.is_null()}
        rules.append(EventRule(code, time_and_stay | {"time": end}, begins_stay, left_out, is_distinct=True))
    return optional, rules


def with_destinations(columns: Columns, stays_of_several_rows: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    """Mark the second row of a stay, at its end, which says where the patient went. Its code may be an admission's."""
    if not (columns.stay_table and columns.table and columns.admission_id and columns.end_time):
        return rows
    is_destination = pl.all_horizontal(
        _column(columns.table).str.to_lowercase() == columns.stay_table.lower(),
        _column(columns.admission_id).is_in(stays_of_several_rows.implode()),
        _column(columns.end_time) == pl.col("time"),
    )
    return rows.with_columns(code=pl.when(is_destination).then(DESTINATION_PREFIX + pl.col("code")).otherwise("code"))


def event_code(columns: Columns, value: pl.Expr = NUMERIC_VALUE) -> Code:
    """The code with its value's unit as the last part, so that each unit is binned and converted on its own."""
    code = _with_table(columns)
    if not columns.unit:
        return Code(code)
    unit = pl.when(value.is_not_null()).then(_column(columns.unit).str.strip_prefix(columns.unit_prefix))
    parts = code.str.count_matches(SEPARATOR, literal=True) + 1
    ends_with_unit = code.str.ends_with(SEPARATOR + unit) & (parts > 2)
    # As `patterns.before_unit` has it.
    separator = pl.when(parts == 1).then(pl.lit("//in//")).otherwise(pl.lit(SEPARATOR))
    return Code(pl.when(unit.is_null() | ends_with_unit).then(code).otherwise(code + separator + unit), (code, unit))


def _with_table(columns: Columns) -> pl.Expr:
    """The code, after the name of its table where the same code would mean something else in another."""
    code = pl.col("code")
    if not columns.table:
        return code
    table = _column(columns.table).str.to_uppercase()
    is_prefixed = table.is_in([name.upper() for name in columns.prefixed_tables])
    return pl.when(is_prefixed).then(table + SEPARATOR + code).otherwise(code)


def _fit_any(patterns: Sequence[str], codes: pl.Series) -> pl.Series:
    return codes.is_in(matching(codes.drop_nulls().unique(), patterns))


def _column(name: str) -> pl.Expr:
    return pl.col(name.lower())
