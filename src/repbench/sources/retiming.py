"""Move events to when they were surely known: a date to the end of its day, and a family by its delay."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from repbench.config.patterns import Patterns, matching
from repbench.sources.clock import is_midnight, midnight_as_date
from repbench.sources.event_rules import SourceReason
from repbench.sources.exclusions import Kept, RowCounts
from repbench.sources.reading import Timing

ALL_TABLES = "all tables"
MICROSECONDS_PER_HOUR = 3.6e9


def date_codes(codes: Collection[str], timed: Collection[str], roles: Mapping[str, Patterns]) -> set[str]:
    """The codes whose midnight stands for a date. `timed` are those that ever have another time of day."""
    by_role = {role: set(matching(codes, patterns)) for role, patterns in roles.items()}
    # A rare type of admission may fall at 00:00 by chance, so a role's codes are judged together.
    exact_roles = {role for role in by_role if not by_role[role].isdisjoint(timed)}
    if "discharge" in exact_roles and "admission" not in exact_roles:
        # The data counts time from admission, and so midnight is exact for all that is known on arrival.
        exact_roles = set(by_role)
    return set(codes).difference(timed, by_role["birth"], *(by_role[role] for role in exact_roles))


class Retiming:
    """Moves events whose column `code` holds indices into `codes`. A death at midnight is always a date."""

    def __init__(self, timing: Timing, time_zone: str | None, codes: Sequence[str], dates: Collection[str]) -> None:
        dates = {*dates, *matching(codes, timing.roles["death"])}
        self.time_zone = time_zone
        self.is_date = np.array([code in dates for code in codes], bool)
        self.delay = np.array([round(timing.delay_hours(code) * MICROSECONDS_PER_HOUR) for code in codes], np.int64)

    def apply(self, events: pl.DataFrame, counts: RowCounts) -> pl.DataFrame:
        """The events at their new times. Those that move are counted."""
        codes, zone = events["code"].to_numpy(), self.time_zone
        if len(rows := np.flatnonzero(self.is_date[codes])):
            dated = events["subject_id"].gather(rows).filter(is_midnight(events["time"].gather(rows), zone))
            counts.add_patients(ALL_TABLES, Kept.DATED, dated)
            events = events.with_columns(
                times.clone().scatter(rows, midnight_as_date(times.gather(rows), zone))
                for times in events.select("time", "onset_time")
            )
        if self.delay.any():
            time, delay = pl.col("time"), pl.lit(pl.Series(self.delay[codes]).cast(pl.Duration("us")))
            # A database's infinity would wrap into the past.
            is_delayed = time + delay > time
            counts.add_rows(ALL_TABLES, SourceReason.DELAYED, events.select(pl.col("subject_id").filter(is_delayed)))
            events = events.with_columns(
                time=pl.when(is_delayed).then(time + delay).otherwise(time),
                onset_time=pl.coalesce("onset_time", pl.when(is_delayed).then(time)),
            )
        return events
