"""Decide which admissions ended in death."""

from datetime import time, timedelta

import polars as pl

from repbench.config.patterns import captured, fits
from repbench.config.site import Coding

DATE_ALONE = time(23, 59, 59)


def with_deaths(cohort: pl.DataFrame, stays: pl.DataFrame, deaths: pl.DataFrame, coding: Coding) -> pl.DataFrame:
    """Add `died`, null where it can't be known, and two columns that flag the doubtful cases."""
    patterns = [pattern.lower() for pattern in coding.died_at_discharge]
    fatal_codes = [
        code
        for code in stays["discharge_code"].drop_nulls().unique()
        if any(fits(text.lower(), patterns) for text in (code, captured(code, coding.discharge) or ""))
    ]
    timed = deaths.select("subject_id", "time").drop_nulls()
    paired = cohort.join(timed, on="subject_id")

    def among(rows: pl.DataFrame) -> pl.Expr:
        return pl.col("admission_id").is_in(rows["admission_id"].drop_nulls().implode())

    death, discharge = pl.col("time"), pl.col("discharged")
    certain = pl.col("discharge_code").is_in(fatal_codes) | among(
        paired.filter(death.is_between("admitted", discharge))
    )
    # Where discharges never say who died, a date of death is the only sign, and it falls at the end of the day.
    same_day = paired.filter(death.dt.time() == DATE_ALONE, death.dt.date() == discharge.dt.date())
    by_date = among(same_day.clear() if fatal_codes else same_day) & ~certain
    last_stays = stays.filter(pl.col("admitted") == pl.col("admitted").max().over("subject_id"))
    untimed = last_stays.join(deaths.join(timed, on="subject_id", how="anti"), on="subject_id", how="semi")
    soon_after = paired.filter(death.is_between(discharge, discharge + timedelta(days=1)))
    return cohort.with_columns(
        died=pl.when(certain | by_date).then(True).when(~among(untimed)).then(False),
        died_by_date=by_date,
        died_soon_after=among(soon_after) & ~certain & ~by_date,
    )
