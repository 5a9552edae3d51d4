"""Interpret the times of a stay and its notes: placeholders, and deaths that are known only by their date."""

from datetime import datetime, timedelta

import polars as pl

from repbench.config import limits
from repbench.notes.exclusion_reasons import NoteReason
from repbench.sources.clock import has_time_of_day, midnight_as_date, start_of_day, times_expression
from repbench.sources.exclusions import RowCounts

MARGIN = timedelta(days=limits.DAYS_OUTSIDE_STAY)
MAX_STAY = timedelta(days=365.25 * limits.STAY_YEARS)
# Spreadsheets and databases write a missing time as 1900, or as an earlier year.
FIRST_REAL_TIME = datetime(1901, 1, 1)


def with_death_bounds(stays: pl.DataFrame, zone: str | None = None) -> pl.DataFrame:
    """Add `death_from` and `death_by`, between which the patient died. Both are null for one who survived the stay.

    `died` is the hospital's flag, and outranks `death_time`. Where it is null, the times fill it in. A death without a
    time is dated at the discharge. A placeholder for either time counts as no time.
    """
    admitted, discharged, died = pl.col("admitted"), pl.col("discharged"), pl.col("died")
    stays = stays.with_columns(_between("discharged", admitted - MARGIN, admitted + MAX_STAY))
    recorded = _between("death_time", admitted - MARGIN, discharged.fill_null(admitted + MAX_STAY) + MARGIN)
    stays = stays.with_columns(died=died.fill_null(times_expression(_earliest, recorded, zone) <= discharged))
    death = pl.when(died.fill_null(recorded.is_not_null())).then(recorded.fill_null(discharged))
    return stays.with_columns(
        death_from=times_expression(_earliest, death, zone), death_by=times_expression(midnight_as_date, death, zone)
    )


def without_placeholders(notes: pl.DataFrame, counts: RowCounts, admitted: pl.Expr | None) -> pl.DataFrame:
    """Blank each time that is long before the admission. A note that was charted at one goes by its storetime.

    A time long after the admission stands: it may be a late addendum, and can't pass for early.
    """
    first = pl.lit(FIRST_REAL_TIME) if admitted is None else admitted - MARGIN
    bad_time, bad_stored = pl.col("time") < first, pl.col("stored") < first
    counts.add_rows("notes", NoteReason.PLACEHOLDER_TIME, notes.filter(bad_time | bad_stored))
    stored = pl.when(~bad_stored).then("stored")
    return notes.with_columns(stored=stored, time=pl.when(bad_time).then(stored).otherwise("time"))


def known_at() -> pl.Expr:
    """When a note had been both charted and stored."""
    return pl.max_horizontal("time", "stored")


def _between(column: str, first: pl.Expr, last: pl.Expr) -> pl.Expr:
    return pl.when(pl.col(column).is_between(first, last)).then(column)


def _earliest(times: pl.Series, zone: str | None) -> pl.Series:
    """The earliest that each time can mean: for a date, the start of that day."""
    return times.zip_with(has_time_of_day(times, zone), start_of_day(times, zone))
