"""Decide what becomes of each row of a sorted MEDS shard, and count it."""

from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench import limits
from repbench.cohort.admissions import KEY
from repbench.cohort.linking import link
from repbench.sources.ordering import as_before

MOMENT = ("subject_id", "source_id", "time")
OF_ADMISSION = ("place", "admission_id", "admitted")


def kept_rows(
    rows: pl.DataFrame,
    stays: pl.DataFrame,
    admissions: pl.DataFrame,
    codes: pl.DataFrame,
    by_id: bool,
    drop_duplicates: bool,
) -> tuple[pl.LazyFrame, dict[str, int]]:
    """In their order, with their admission's `OF_ADMISSION`, and how many rows met each fate."""
    # Most rows share their moment with the row before, so only the moments are joined to admissions.
    is_new = ~as_before(rows.select(MOMENT))
    moments = link(rows.select(MOMENT).filter(is_new), stays, by_id)
    known = admissions.select(*KEY, "place", "admitted", "discharged")
    moments = moments.join(known, on=KEY, how="left", maintain_order="left")
    moment = np.cumsum(is_new.to_numpy(), dtype=np.int32) - 1

    margin = timedelta(days=limits.DAYS_OUTSIDE_STAY)
    near_stay = pl.col("time").is_between(pl.col("admitted") - margin, pl.col("discharged") + margin)
    # Sorting has put equal rows side by side.
    repeats = pl.lit(as_before(rows))
    # A row's fate is the first test that it meets. Each test is made on the smallest table that can answer it.
    tests = {
        "describes the patient or the stay": (codes, pl.col("role") == "description"),
        "left out: billing code": (codes, pl.col("role") == "billing"),
        "left out: no time": (moments, pl.col("time").is_null()),
        "left out: in no admission": (moments, pl.col("admission_id").is_null()),
        "left out: admission not in the cohort": (moments, pl.col("admitted").is_null()),
        "left out: placeholder time, over a year outside its admission": (moments, ~near_stay),
        f"{'left out' if drop_duplicates else 'kept'}: repeats another row": (rows, repeats),
        "kept for labels only: in no family": (codes, pl.col("family").is_null()),
        "kept: without its value, which is not finite": (rows, ~pl.col("value").is_finite()),
    }

    def first_met(table: pl.DataFrame) -> NDArray[np.int8]:
        own = [pl.when(test).then(number) for number, (on, test) in enumerate(tests.values()) if on is table]
        return table.select(pl.coalesce(*own, len(tests)).cast(pl.Int8)).to_series().to_numpy()

    names = [*tests, "kept"]
    fates = np.minimum.reduce(
        [first_met(codes).take(rows["code"].to_numpy()), first_met(moments).take(moment), first_met(rows)]
    )
    is_kept = np.array([name.startswith("kept") for name in names]).take(fates)
    placed = rows.hstack(moments.select(OF_ADMISSION)[moment])
    counts = {name: int(np.count_nonzero(fates == number)) for number, name in enumerate(names)}
    return placed.lazy().filter(is_kept), counts
