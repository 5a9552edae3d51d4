"""Decide what becomes of each row of a sorted MEDS shard, and count it."""

from datetime import timedelta

import polars as pl

from repbench import limits
from repbench.cohort.admissions import KEY
from repbench.cohort.linking import link

MOMENT = ("subject_id", "source_id", "time")


def kept_rows(
    rows: pl.DataFrame,
    stays: pl.DataFrame,
    admissions: pl.DataFrame,
    codes: pl.DataFrame,
    by_id: bool,
    drop_duplicates: bool,
) -> tuple[pl.LazyFrame, dict[str, int]]:
    """In their order, with their `admission_id` and when that was `admitted`, and how many rows met each fate."""
    # Most rows share their moment with the row before, so only the moments are joined to admissions.
    is_new = ~_as_before(rows.select(MOMENT))
    moments = link(rows.select(MOMENT).filter(is_new), stays, by_id)
    moments = moments.join(admissions.select(*KEY, "admitted", "discharged"), on=KEY, how="left", maintain_order="left")
    moment = is_new.cum_sum() - 1

    def of_moment(value: pl.Expr) -> pl.Series:
        return moments.select(value).to_series().gather(moment)

    def of_code(value: pl.Expr) -> pl.Series:
        return codes.select(value).to_series().gather(rows["code"])

    margin = timedelta(days=limits.DAYS_OUTSIDE_STAY)
    near_stay = pl.col("time").is_between(pl.col("admitted") - margin, pl.col("discharged") + margin)
    tests = {
        "describes the patient or the stay": of_code(pl.col("role") == "description"),
        "left out: billing code": of_code(pl.col("role") == "billing"),
        "left out: no time": rows["time"].is_null(),
        "left out: in no admission": of_moment(pl.col("admission_id").is_null()),
        "left out: admission not in the cohort": of_moment(pl.col("admitted").is_null()),
        "left out: placeholder time, over a year outside its admission": of_moment(~near_stay),
        f"{'left out' if drop_duplicates else 'kept'}: repeats another row": _as_before(rows),
        "kept for labels only: in no family": of_code(pl.col("family").is_null()),
        "kept: without its value, which is not finite": ~rows["value"].is_finite(),
    }
    is_kept, counts = _fates(tests, len(rows))
    placed = rows.with_columns(of_moment(pl.col(name)) for name in ("admission_id", "admitted"))
    return placed.lazy().filter(is_kept), counts


def _as_before(rows: pl.DataFrame) -> pl.Series:
    """Sorting puts equal rows side by side. Every row has a subject, so the first never passes for a repeat."""
    return rows.select(pl.all_horizontal(pl.all().eq_missing(pl.all().shift()))).to_series()


def _fates(tests: dict[str, pl.Series], rows: int) -> tuple[pl.Series, dict[str, int]]:
    """A row's fate is the first test that it meets. Returns which rows are kept, and how many met each fate."""
    undecided = is_kept = pl.repeat(True, rows, eager=True)
    counts = {}
    for fate, test in tests.items():
        meets = undecided & test.fill_null(False)
        undecided, counts[fate] = undecided & ~meets, int(meets.sum())
        is_kept = is_kept if fate.startswith("kept") else is_kept & ~meets
    return is_kept, counts | {"kept": int(undecided.sum())}
