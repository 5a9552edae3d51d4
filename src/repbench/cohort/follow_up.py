"""What follows each sample in its patient's stays: the discharge, a death, the next admission, the end of the data."""

from datetime import datetime, timedelta
from functools import partial

import polars as pl

from repbench.cohort.admissions import KEY
from repbench.cohort.events import microseconds
from repbench.config.outcomes import Outcome


def with_follow_up(samples: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """The samples that are in an admission, with the times that follow them in microseconds since it began."""
    # A discharge as dead says nothing of the patient's later admissions.
    fatal_discharge = pl.when("died").then("discharged").cum_min(reverse=True).backward_fill().over("subject_id")
    stays = stays.drop_nulls("admitted").sort("admitted")
    stays = stays.with_columns(
        death=pl.min_horizontal("dead_since", fatal_discharge),
        discharge_missing=pl.col("discharged").is_null() & ~pl.col("subject_id").is_last_distinct(),
    )
    followed = stays.filter("usable").join(_after_discharge(stays), on=KEY, how="left")
    times = {"elapsed": "prediction_time", "length": "discharged", "death": "death", "next_admission": "next_admitted"}
    facts = ("died", "death_untimed", "transferred", "undated_discharge", "discharge_missing", "record_hours")
    return samples.join(followed.drop("split", "admitted"), on=KEY, maintain_order="left").select(
        *KEY,
        *("sample_id", "prediction_time", "split", "hours", "at_discharge", "admitted", "discharged", *facts),
        **{name: (pl.col(time) - pl.col("admitted")).dt.total_microseconds() for name, time in times.items()},
    )


def is_censored(outcome: Outcome, data_end: datetime | None) -> pl.Expr:
    """Whether a label would look past what was recorded.

    With a horizon, that never depends on what the label would be. Without one, it looks as far as the discharge.
    """
    hours, until = outcome.horizon_hours, pl.col("discharged")
    if hours:
        until = pl.col("prediction_time") + timedelta(hours=hours)
    elif outcome.has_fixed_end:
        until = pl.col("admitted") + timedelta(hours=outcome.over_hours or 0)
    censored = until.is_null() | (until > pl.lit(data_end, pl.Datetime("us"))) | pl.col("discharge_missing")
    if outcome.concepts:
        record_end = (pl.col("record_hours") * microseconds(1)).round()
        censored |= pl.col("elapsed") + (microseconds(hours) if hours else 1) > record_end
    return censored.fill_null(False)


def why_not_followed(outcome: Outcome, stays: pl.DataFrame) -> str | None:
    """Why the stays can't label this outcome. Without this, what is never recorded would read as negative."""
    is_last = pl.col("admitted") == pl.col("admitted").max().over("subject_id")
    if outcome.anywhere and stays.filter(is_last, ~pl.col("died"), pl.col("dead_since").is_not_null()).is_empty():
        return "the data records no death after a patient has left the hospital"
    if outcome.kind == "readmission" and not stays["subject_id"].is_duplicated().any():
        return "no patient has a second admission"
    return None


def _after_discharge(stays: pl.DataFrame) -> pl.DataFrame:
    """When each stay's patient was next admitted, and whether they were `transferred`: still in another stay."""
    end = pl.coalesce(pl.when("usable").then("discharged"), pl.col("admitted") + timedelta(microseconds=1))
    starts = stays.sort("admitted").select("subject_id", "admitted", in_until=end.cum_max().over("subject_id"))
    ended = stays.drop_nulls("discharged").select(*KEY, "discharged").sort("discharged")
    nearest = partial(
        ended.join_asof, starts, left_on="discharged", right_on="admitted", by="subject_id", check_sortedness=False
    )
    before, after = nearest(strategy="backward"), nearest(strategy="forward", allow_exact_matches=False)
    return ended.select(*KEY, transferred=before["in_until"] > before["discharged"], next_admitted=after["admitted"])
