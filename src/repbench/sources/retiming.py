"""Move events to when they were surely known: a date to the end of its day, and a family by its delay."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.config.patterns import Patterns, matching
from repbench.sources.clock import is_midnight, midnight_as_date
from repbench.sources.reading import SourceReading

DATED = "among those kept: stamped at midnight, so dated at the end of that day"
DELAYED = "among those kept: delayed, as the site asks"
MICROSECONDS_PER_HOUR = 3.6e9


def date_codes(codes: Collection[str], timed: Collection[str], roles: Mapping[str, Patterns]) -> set[str]:
    """The codes whose midnight stands for a date. `timed` are those that ever have another time of day."""
    own = {role: set(matching(codes, patterns)) for role, patterns in roles.items()}
    # A rare type of admission may fall at 00:00 by chance, so a role's codes are judged together.
    exact = {role for role in own if not own[role].isdisjoint(timed)}
    if "discharge" in exact and "admission" not in exact:
        # The data counts time from admission, and so midnight is exact for all that is known on arrival.
        exact = set(own)
    return set(codes).difference(timed, own["birth"], *(own[role] for role in exact))


@dataclass(frozen=True)
class Retiming:
    time_zone: str | None
    # Both by a code's number.
    is_date: NDArray[np.bool_]
    delay: NDArray[np.int64]

    @classmethod
    def of(cls, reading: SourceReading, time_zone: str | None, codes: Sequence[str], dates: Collection[str]) -> Self:
        assert reading.timing
        dates = {*dates, *matching(codes, reading.timing.roles["death"])}
        delays = [round(reading.timing.delay_hours(code) * MICROSECONDS_PER_HOUR) for code in codes]
        return cls(time_zone, np.array([code in dates for code in codes], bool), np.array(delays, np.int64))

    def applied(self, events: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
        """The events, whose codes are numbers, and the `subject_id` of each that was moved, by reason."""
        numbers, zone, moved = events["code"].to_numpy(), self.time_zone, {}
        if len(rows := np.flatnonzero(self.is_date[numbers])):
            moved[DATED] = events.select("subject_id")[rows].filter(is_midnight(events["time"].gather(rows), zone))
            events = events.with_columns(
                times.clone().scatter(rows, midnight_as_date(times.gather(rows), zone))
                for times in events.select("time", "onset_time")
            )
        if self.delay.any():
            time, delay = pl.col("time"), pl.lit(pl.Series(self.delay[numbers]).cast(pl.Duration("us")))
            # A database's infinity would wrap into the past.
            is_delayed = time + delay > time
            moved[DELAYED] = events.select(pl.col("subject_id").filter(is_delayed))
            events = events.with_columns(
                time=pl.when(is_delayed).then(time + delay).otherwise(time),
                onset_time=pl.coalesce("onset_time", pl.when(is_delayed).then(time)),
            )
        return events, {reason: own for reason, own in moved.items() if len(own)}
