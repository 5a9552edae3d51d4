"""Decide which admission each row belongs to."""

import math
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from itertools import groupby
from operator import itemgetter

import polars as pl

from repbench.config import limits
from repbench.config.patterns import matching
from repbench.config.site import Coding

# How a database stores infinity.
LAST_MOMENT = 2**63 - 1


def codes_joined_by_time(codes: Collection[str], with_ids: set[str], coding: Coding) -> set[str]:
    """The codes that join a stay by time: those of each family that never has an admission id, or all if no stay has.

    In a family that has ids, a row without one is outside any admission, as an outpatient's lab is.
    """
    if with_ids.isdisjoint(matching(codes, coding.admission)):
        return set(codes)
    without = set(codes) - with_ids
    families_with_ids = {coding.role_and_family(code)[1] for code in with_ids} - {None} if without else set()
    return {code for code in without if coding.role_and_family(code)[1] not in families_with_ids}


def link_events(rows: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """Give the rows an `admission_id`: by their `source_id`, or if they are marked `by_time`, by their time."""
    linked = link_by_id(rows, stays)
    if not rows["by_time"].any():
        return linked
    # A result that is known only after the discharge still belongs to the stay in which it was taken.
    when_known, when_taken = (
        link_by_time(rows.select("subject_id", time=column), stays)["admission_id"] for column in ("time", "onset_time")
    )
    by_time = pl.when("by_time").then(when_known.fill_null(when_taken))
    return linked.with_columns(pl.coalesce("admission_id", by_time))


def link_by_id(rows: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """Give each row the `admission_id` of its patient's stay with the same `source_id`."""
    key = ["subject_id", "source_id"]
    return rows.join(stays.select(*key, "admission_id").drop_nulls(), on=key, how="left", maintain_order="left")


def with_bounded_ends(stays: pl.DataFrame) -> pl.DataFrame:
    """End each stay whose discharge is missing or can't be right: at the next admission, or at most after a year."""
    next_begins = pl.col("admitted").shift(-1).over("subject_id", order_by="admitted") - timedelta(microseconds=1)
    latest = pl.min_horizontal(next_begins, pl.col("admitted") + timedelta(days=limits.DAYS_OUTSIDE_STAY))
    is_plausible = pl.col("discharged") <= pl.col("admitted") + timedelta(days=365.25 * limits.STAY_YEARS)
    return stays.with_columns(discharged=pl.when(is_plausible).then("discharged").otherwise(latest))


def link_by_time(rows: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """Give each row the `admission_id` of the latest stay that had begun, and not ended, at its time."""
    timed = rows.with_row_index("row").sort("time", nulls_last=True)
    current = _current_stays(stays).sort("since", maintain_order=True)
    linked = timed.join_asof(current, left_on="time", right_on="since", by="subject_id", check_sortedness=False)
    return linked.sort("row").drop("row", "since")


def _current_stays(stays: pl.DataFrame) -> pl.DataFrame:
    """From each moment at which it can change, the latest stay that has begun and not ended."""
    spans = stays.drop_nulls("admitted").sort("subject_id", "admitted", "admission_id")
    spans = spans.select("subject_id", "admission_id", pl.col("admitted", "discharged").to_physical())
    changes = [
        (subject, *change)
        for subject, patient_spans in groupby(spans.iter_rows(), itemgetter(0))
        for change in _stay_changes(span[1:] for span in patient_spans)
    ]
    schema = dict.fromkeys(("subject_id", "since", "admission_id"), pl.Int64)
    return pl.DataFrame(changes, schema, orient="row").with_columns(pl.col("since").cast(pl.Datetime("us")))


def _stay_changes(stays: Iterable[tuple[int, int, int | None]]) -> Iterator[tuple[float, int | None]]:
    """Sweep one patient's stays in order of admission. Of two changes at one moment, the later holds."""
    # Each open stay with the microsecond after its end. Those that a later stay outlasts are dropped.
    open_stays: list[tuple[int, float]] = []

    def close(until: float) -> Iterator[tuple[float, int | None]]:
        while open_stays and open_stays[-1][1] < until:
            _, end = open_stays.pop()
            yield end, open_stays[-1][0] if open_stays else None

    for admission_id, admitted, discharged in stays:
        # A stay without a discharge stays open, so its rows reach no earlier stay.
        end = math.inf if discharged is None else min(discharged + 1, LAST_MOMENT)
        if end > admitted:
            yield from close(admitted)
            while open_stays and open_stays[-1][1] <= end:
                open_stays.pop()
            open_stays.append((admission_id, end))
            yield admitted, admission_id
    yield from close(math.inf)
