"""Decide which admissions ended in death, and when each patient is known to have died."""

from datetime import time, timedelta

import polars as pl

from repbench.config import limits
from repbench.config.patterns import UNKNOWN, captured, fits
from repbench.config.site import Coding
from repbench.sources.clock import to_local

END_OF_DAY = time(23, 59, 59)  # How a date without a time is read.
FLAG_VALUES = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n"), False),
}
# The columns that mark uncertain cases, with their words for the attrition table.
UNCERTAIN_DEATHS = {
    "died_by_date": "counted as dying, by a date of death on the day of discharge",
    "died_soon_after": "counted as surviving, with a death in the 24 hours after discharge",
    "death_overruled": "counted as surviving, by the hospital's record, against a death dated within the stay",
    "death_placeholder": "with a date of death that is ignored, as it is over a year before any admission",
}


def with_deaths(
    stays: pl.DataFrame, deaths: pl.DataFrame, flags: pl.DataFrame, coding: Coding, time_zone: str | None
) -> pl.DataFrame:
    """Add `died`, null where it can't be known, `dead_since`, `death_untimed`, and the columns of `UNCERTAIN_DEATHS`.

    `flags` are the rows of the hospital's death flag, each with its `admission_id`.
    """
    fatal_codes = _fatal_codes(stays, coding)
    stays = stays.join(_flag_by_admission(flags, coding), on="admission_id", how="left", maintain_order="left")
    stays = stays.with_row_index("stay").with_columns(
        first_admitted=pl.col("admitted").min().over("subject_id"),
        is_last=pl.col("admitted") == pl.col("admitted").max().over("subject_id"),
    )
    timed = deaths.select("subject_id", "time").drop_nulls().unique()
    evidence = _evidence_of_death(stays.join(timed, on="subject_id"), fatal_codes, time_zone)
    stays = stays.join(evidence, on="stay", how="left", maintain_order="left")
    stays = stays.with_columns(pl.col(evidence.drop("stay", "dead_since").columns).fill_null(False))

    certain = pl.col("discharge_code").is_in(fatal_codes).fill_null(False) | pl.col("death_within")
    # Where discharges never say who died, a date of death is the only sign, and it falls at the end of the day.
    by_date = pl.col("death_on_last_day") & (not fatal_codes) & ~certain & pl.col("flag").is_null()
    untimed = deaths.join(timed, on="subject_id", how="anti")["subject_id"]
    stays = stays.with_columns(death_untimed=pl.col("subject_id").is_in(untimed.implode()))
    is_unknown = pl.col("is_last") & pl.col("death_untimed")
    died = pl.coalesce("flag", pl.when(certain | by_date).then(True).when(~is_unknown).then(False))
    return stays.with_columns(
        died=died, died_by_date=by_date, died_soon_after=pl.col("death_soon_after") & died.eq_missing(False)
    )


def _fatal_codes(stays: pl.DataFrame, coding: Coding) -> list[str]:
    """The discharge codes which say that the patient died."""
    codes = stays["discharge_code"].drop_nulls().unique()
    return [code for code in codes if says_died(coding, code, captured(code, coding.discharge) or "")]


def says_died(coding: Coding, *texts: str) -> bool:
    """Whether a discharge's code or its type means death."""
    patterns = [pattern.lower() for pattern in coding.died_at_discharge]
    return any(fits(text.lower(), patterns) for text in texts)


def _flag_by_admission(flags: pl.DataFrame, coding: Coding) -> pl.DataFrame:
    values = {
        code: FLAG_VALUES.get((captured(code, coding.death_flag) or "").lower()) for code in flags["code"].unique()
    }
    flag = pl.col("code").replace_strict(values, default=None, return_dtype=pl.Boolean)
    return flags.drop_nulls("admission_id").group_by("admission_id").agg(flag=flag.max())


def _evidence_of_death(pairs: pl.DataFrame, fatal_codes: list[str], time_zone: str | None) -> pl.DataFrame:
    """What its patient's times of death say of each stay. `pairs` has a row for each stay and each such time."""

    def local(column: str) -> pl.Expr:
        return pl.col(f"local {column}")

    pairs = pairs.with_columns(
        to_local(pairs[name], time_zone).alias(f"local {name}") for name in ("time", "discharged")
    )
    death, discharge = pl.col("time"), pl.col("discharged")
    is_date = local("time").dt.time() == END_OF_DAY
    is_placeholder = death < pl.col("first_admitted") - timedelta(days=limits.DAYS_OUTSIDE_STAY)
    left_alive = (
        (pl.col("discharge_type") != UNKNOWN) & ~pl.col("discharge_code").is_in(fatal_codes) & bool(fatal_codes)
    )
    # A date alone mostly comes from a registry, so a discharge type outranks it. The flag outranks any time.
    is_overruled = pl.coalesce(~pl.col("flag"), left_alive & is_date, False)
    is_within = death.is_between("admitted", discharge).fill_null(False)
    return pairs.group_by("stay").agg(
        dead_since=death.filter(~is_placeholder, ~(is_within & is_overruled)).min(),
        death_within=(is_within & ~is_overruled).any(),
        death_overruled=(is_within & is_overruled).all(),
        death_on_last_day=(is_date & (local("time").dt.date() == local("discharged").dt.date())).any(),
        death_soon_after=((death > discharge) & (death <= discharge + timedelta(days=1))).any(),
        death_placeholder=is_placeholder.any(),
    )
