"""Decide what becomes of each row of a sorted MEDS shard, and count it."""

from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.cohort.admissions import KEY
from repbench.cohort.linking import link, link_events
from repbench.config import limits
from repbench.sources.ordering import runs

MOMENT = ("subject_id", "source_id", "time")
LEFT_OUT = -1


def admission_places(
    rows: pl.DataFrame,
    stays: pl.DataFrame,
    admissions: pl.DataFrame,
    codes: pl.DataFrame,
    drop_duplicates: bool,
) -> tuple[NDArray[np.int32], list[tuple[str, int, int]]]:
    """For each row its admission's `place`, or `LEFT_OUT`, and each fate with its numbers of rows and of patients."""
    # Most rows share their moment with the row before, so only the moments are joined to admissions.
    keys, by_time = rows.select(MOMENT), codes.select(pl.col("by_time") & (pl.col("role") == "event")).to_series()
    if by_time.any():
        keys = keys.with_columns(rows["onset_time"], by_time=by_time.gather(rows["code"]))
    starts, lengths = runs(keys)
    moments = link_events(keys[starts], stays) if by_time.any() else link(keys[starts], stays, by_id=True)
    known = admissions.select(*KEY, "place", "admitted", "discharged")
    moments = moments.join(known, on=KEY, how="left", maintain_order="left")

    margin = timedelta(days=limits.DAYS_OUTSIDE_STAY)
    near_stay = pl.col("time").is_between(pl.col("admitted") - margin, pl.col("discharged") + margin)
    repeats = pl.lit(pl.Series(_repeats(rows, starts)))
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
        own = [
            pl.when(test).then(pl.lit(number, pl.Int8))
            for number, (on, test) in enumerate(tests.values())
            if on is table
        ]
        return table.select(pl.coalesce(*own, pl.lit(len(tests), pl.Int8))).to_series().to_numpy()

    fates = np.minimum(first_met(codes).take(rows["code"].to_numpy()), first_met(moments).repeat(lengths))
    np.minimum(fates, first_met(rows), out=fates)
    places, counts = moments["place"].fill_null(LEFT_OUT).to_numpy().repeat(lengths), []
    patient_starts, _ = runs(rows.select("subject_id"))
    for number, name in enumerate([*tests, "kept"]):
        is_met = fates == number
        if met := int(np.count_nonzero(is_met)):
            counts.append((name, met, int(np.logical_or.reduceat(is_met, patient_starts).sum())))
            if not name.startswith("kept"):
                places[is_met] = LEFT_OUT
    return places, counts


def _repeats(rows: pl.DataFrame, moment_starts: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Sorting has put equal rows side by side. Few have the moment and the code of the row before."""
    code = rows["code"].to_numpy()
    is_repeat = np.append(False, code[1:] == code[:-1])
    is_repeat[moment_starts] = False
    alike, rest = np.flatnonzero(is_repeat), rows.drop(*MOMENT, "code")
    is_repeat[alike] = np.all(
        [own.eq_missing(above) for own, above in zip(rest[alike], rest[alike - 1], strict=True)], 0
    )
    return is_repeat
