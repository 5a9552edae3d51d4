"""Convert the times of several inputs to UTC, or refuse them if nothing says how they compare."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any, Self

import duckdb
import polars as pl

from repbench.errors import RepbenchError
from repbench.io.conversions import FORM_PREFIX, LAST_SECOND, TimeForm

ZONED = (TimeForm.UTC, TimeForm.OFFSET, TimeForm.OFFSET_MIDNIGHT)
# A date beside times in UTC is a day in UTC. Beside other offsets, nothing says when its day ends.
CONFLICTS = [(TimeForm.UTC, TimeForm.LOCAL), (TimeForm.OFFSET, TimeForm.LOCAL), (TimeForm.OFFSET, TimeForm.DATE)]
DAY = timedelta(days=1)
MICROSECOND = timedelta(microseconds=1)


@dataclass
class Clock:
    """Converts times to UTC and notes how they were written. Tables whose times are compared share one clock."""

    time_zone: str | None = None
    # Each form of time met so far, and where it was first met.
    seen: dict[str, str] = field(default_factory=dict)
    # Whether times without a zone are UTC already, as in a dataset that repbench wrote.
    is_utc: bool = False

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """The clock of a dataset that repbench wrote, from its dataset.json."""
        forms = description.get("time_forms", [])
        return cls(description.get("time_zone"), dict.fromkeys(forms, f"the data {description['data']}"))

    def in_utc(self, rows: pl.DataFrame, origin: object, are_predictions: bool = False) -> pl.DataFrame:
        """Convert the times of rows from `typed_rows` with `mark_forms`, and drop the marks.

        A prediction time is never a date, and takes the earlier of two meanings: a later one would let the model
        know more than the label allows.
        """
        for mark in [name for name in rows.columns if name.startswith(FORM_PREFIX)]:
            times, forms = rows[mark.removeprefix(FORM_PREFIX)], rows[mark]
            found = forms.drop_nulls().unique().to_list() + [TimeForm.LOCAL] * (forms.count() < times.count())
            if TimeForm.OFFSET_MIDNIGHT in found and not (self.time_zone or are_predictions):
                raise RepbenchError(
                    f"{origin} (column {times.name}) has times at midnight in a zone other than UTC. They may be "
                    "dates, which would be read up to a day early. Set time_zone, in the config or the site, to the "
                    "hospital's zone, such as America/New_York."
                )
            for form in (TimeForm.OFFSET if form == TimeForm.OFFSET_MIDNIGHT else form for form in found):
                self.seen.setdefault(form, f"{origin} (column {times.name})")
            if self.time_zone and not self.is_utc:
                is_zoned = forms.is_in(ZONED).fill_null(False)
                rows = rows.with_columns(times.zip_with(is_zoned, to_utc(times, self.time_zone, are_predictions)))
            rows = rows.drop(mark)
        self._refuse_mixed_forms()
        return rows

    def as_given(self, times: pl.Series) -> pl.Series:
        """Convert times back to how the user's files give them: local, unless those had zones."""
        is_zoned = TimeForm.LOCAL not in self.seen and any(form in self.seen for form in ZONED)
        return times if is_zoned else to_local(times, self.time_zone)

    def _refuse_mixed_forms(self) -> None:
        for zoned, bare in CONFLICTS:
            if not self.time_zone and zoned in self.seen and bare in self.seen:
                raise RepbenchError(
                    f"Times in {self.seen[zoned]} have a time zone, and {'dates' if bare == TimeForm.DATE else 'times'}"
                    f" in {self.seen[bare]} have none, so they can't be compared. Set time_zone, in the config or the "
                    "site, to the zone of those that have none, such as America/New_York or UTC."
                )


def to_utc(times: pl.Series, zone: str | None, earliest: bool = False) -> pl.Series:
    """Convert local times. An hour that daylight saving repeats or skips takes its later meaning, unless `earliest`."""
    later = "timezone($zone, t)::TIMESTAMP"
    # By the offset of the day before or after, where that gives another instant for the same reading.
    before = "timezone($zone, t - INTERVAL 1 DAY)::TIMESTAMP + INTERVAL 1 DAY"
    after = "timezone($zone, t + INTERVAL 1 DAY)::TIMESTAMP - INTERVAL 1 DAY"
    earlier = (
        f"CASE WHEN timezone($zone, ({before})::TIMESTAMPTZ) = t THEN {before} "
        f"WHEN timezone($zone, ({later})::TIMESTAMPTZ) != t THEN {after} ELSE {later} END"
    )
    return _convert(times, zone, earlier if earliest else later)


def to_local(times: pl.Series, zone: str | None) -> pl.Series:
    return _convert(times, zone, "timezone($zone, t::TIMESTAMPTZ)")


def end_of_day(times: pl.Series, zone: str | None) -> pl.Series:
    """The last second of each time's local day."""
    return to_utc(to_local(times, zone).dt.truncate("1d") + LAST_SECOND, zone).zip_with(_is_finite(times), times)


def start_of_day(times: pl.Series, zone: str | None) -> pl.Series:
    return to_utc(to_local(times, zone).dt.truncate("1d"), zone).zip_with(_is_finite(times), times)


def times_expression(
    function: Callable[[pl.Series, str | None], pl.Series], times: pl.Expr, zone: str | None
) -> pl.Expr:
    """One of this module's functions from times to times, as an expression."""
    return times.map_batches(lambda column: function(column, zone), pl.Datetime("us"))


def is_midnight(times: pl.Series, zone: str | None) -> pl.Series:
    return _since_midnight(times, zone) == 0


def has_time_of_day(times: pl.Series, zone: str | None) -> pl.Series:
    """Whether each time is more than a date. Midnight is not, nor the last second, which a date alone is read as."""
    since = _since_midnight(times, zone)
    return ((since != 0) & (since != LAST_SECOND // MICROSECOND)).fill_null(False)


def midnight_as_date(times: pl.Series, zone: str | None) -> pl.Series:
    """Move each midnight to the end of the day that it begins."""
    return end_of_day(times, zone).zip_with(is_midnight(times, zone).fill_null(False), times)


def _since_midnight(times: pl.Series, zone: str | None) -> pl.Series:
    local = to_local(times, zone)
    if zone:
        # Some zones skip midnight itself, and `to_utc` has put it at the first moment of that day.
        starts = local.dt.truncate("1d")
        local = starts.zip_with((to_utc(starts, zone) == times).fill_null(False), local)
    return local.to_physical() % (DAY // MICROSECOND)


def _is_finite(times: pl.Series) -> pl.Series:
    """False for a database's infinity, which would overflow."""
    return times.to_physical().is_between(-(2**60), 2**60).fill_null(False)


def _convert(times: pl.Series, zone: str | None, sql: str) -> pl.Series:
    """Apply the SQL to each time `t`. Polars knows no daylight saving after 2099, where de-identified dates lie."""
    if not zone or not times.count():
        return times
    # Most rows have the time of the row before.
    distinct = times.rle().struct.field("value")
    is_finite = _is_finite(distinct)
    with _database().cursor() as db:
        db.execute("SET TimeZone = 'UTC'")
        db.register("times", distinct.to_frame("t").select(t=pl.when(is_finite).then("t")).to_arrow())
        result = pl.DataFrame(db.sql(f"SELECT {sql} FROM times", params={"zone": zone}).to_arrow_table()).to_series()
    return result.zip_with(is_finite, distinct).gather(times.rle_id()).alias(times.name)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
