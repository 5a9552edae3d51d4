"""Build the cohort: the admissions that last until the cut, with what is known of each on arrival."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import get_args

import polars as pl

from repbench.cohort.deaths import DOUBTFUL_DEATHS, with_deaths
from repbench.cohort.linking import codes_joined_by_time, link_events
from repbench.cohort.stays import pair_stays
from repbench.config import limits
from repbench.config.patterns import UNKNOWN, captured, matching
from repbench.config.site import Attribute, Coding
from repbench.errors import RepbenchError
from repbench.sources import layout

log = logging.getLogger(__name__)

KEY = ["subject_id", "admission_id"]
YEAR = timedelta(days=365.25)


@dataclass(frozen=True)
class Cohort:
    stays: pl.DataFrame  # Every stay, since one left out still claims its own events.
    admissions: pl.DataFrame
    attrition: pl.DataFrame
    codes_by_time: set[str]  # Those whose events join an admission by time.


def build_cohort(
    folder: Path, coding: Coding, observation_hours: float, for_training: bool = True, keep_settled: bool = False
) -> Cohort:
    """With `keep_settled`, as published, the dead stay in, and the ICU cohort takes those who get there later."""
    description = layout.read_description(folder)
    codes = layout.read_codes(folder)
    by_time = codes_joined_by_time(codes, layout.read_codes_with_ids(folder), coding)
    is_by_time = pl.col("code").is_in(list(by_time))
    markers = _read_markers(folder, description["shards"], codes, coding)
    markers = markers.with_columns(by_time=is_by_time, source_id=pl.when(~is_by_time).then("source_id"))

    def rows_of(patterns: Sequence[str]) -> pl.DataFrame:
        return markers.filter(pl.col("code").is_in(matching(codes, patterns)))

    stays = pair_stays(rows_of(coding.admission), rows_of(coding.discharge))
    if stays.is_empty():
        raise RepbenchError(
            f"No code in {description['data']} matches the site's admission patterns {list(coding.admission)}. "
            "Check site, or coding.admission in the site file."
        )
    window = timedelta(hours=observation_hours)
    stays = stays.with_columns(discharge_type=_captures(codes, coding.discharge, "discharge_code"))
    flags = link_events(rows_of(coding.death_flag), stays)
    stays = with_deaths(stays, rows_of(coding.death), flags, coding, description.get("time_zone"))
    with_splits = stays.join(layout.read_splits(folder), on="subject_id", how="left")
    cohort, attrition = _select(with_splits, window, keep_settled)
    births = rows_of(coding.birth).group_by("subject_id").agg(born=pl.col("time").min())
    icu_ids = _in_icu(link_events(rows_of(coding.icu_admission), stays), cohort, None if keep_settled else window)
    cohort = cohort.join(births, on="subject_id", how="left").select(
        *KEY,
        "split",
        "source_id",
        "admitted",
        "discharged",
        "discharge_type",
        "died",
        *DOUBTFUL_DEATHS,
        icu=pl.col("admission_id").is_in(icu_ids.implode()),
        age=pl.when(pl.col("born") <= pl.col("admitted") + window).then(_age()),
        admission_type=_captures(codes, coding.admission, "admission_code"),
    )
    for name in get_args(Attribute):
        patterns = coding.attributes.get(name, ())
        known = _latest_known(cohort, rows_of(patterns), window)
        cohort = cohort.join(known, on="admission_id", how="left")
        cohort = cohort.with_columns(_captures(codes, patterns, "code").alias(name)).drop("code")

    noteworthy = {
        "with an ICU stay" if keep_settled else "admitted to an ICU by the cut": pl.col("icu"),
        "overlapping another admission": pl.col("admission_id").is_in(_overlapping(stays).implode()),
        "renumbered, as another patient has the same id": pl.col("admission_id") != pl.col("source_id"),
        "without a mortality label, as the death has no time": pl.col("died").is_null(),
        **{what: pl.col(name) for name, what in DOUBTFUL_DEATHS.items()},
    }
    attrition += [_attrition_row(f"Of those, {what}", cohort.filter(test), None) for what, test in noteworthy.items()]
    attrition += [_attrition_row(f"Split {name}", cohort.filter(split=name), None) for name in layout.SPLITS]
    table = pl.DataFrame(attrition, schema_overrides={"removed": pl.Int64, "removed_patients": pl.Int64})
    if for_training:
        _check_splits(cohort, table, description["data"])
    log.info("%s of %s admissions are in the cohort", f"{len(cohort):,}", f"{len(stays):,}")
    return Cohort(
        stays.select(*KEY, "source_id", "admitted", "discharged"),
        cohort.drop(DOUBTFUL_DEATHS).sort("admission_id"),
        table,
        by_time,
    )


def in_cohort(admissions: pl.DataFrame, cohort: str) -> pl.DataFrame:
    return admissions.filter("icu") if cohort == "icu" else admissions


def _read_markers(folder: Path, shards: int, codes: list[str], coding: Coding) -> pl.DataFrame:
    """The few rows that describe a patient or a stay."""
    wanted = matching(codes, [*coding.descriptions, *coding.icu_admission])
    scans = (
        layout.scan_shard(folder, shard).select("subject_id", "source_id", "time", "onset_time", "code")
        for shard in range(shards)
    )
    return pl.concat(scan.filter(pl.col("code").is_in(wanted)).collect() for scan in scans)


def _select(stays: pl.DataFrame, window: timedelta, keep_settled: bool) -> tuple[pl.DataFrame, list[dict[str, object]]]:
    length = pl.col("discharged") - pl.col("admitted")
    is_alive = (pl.col("dead_since") > pl.col("admitted") + window).fill_null(True)
    steps = {
        "With an id and a time of admission": pl.col("admission_id").is_not_null() & pl.col("admitted").is_not_null(),
        "With one time of admission and of discharge": ~pl.col("ambiguous"),
        "With a discharge": pl.col("discharged").is_not_null(),
        "Discharged no earlier than admitted": length >= timedelta(0),
        f"Discharged within {limits.STAY_YEARS} years, so not on a placeholder date": length
        <= limits.STAY_YEARS * YEAR,
        f"Lasting {window / timedelta(hours=1):g} hours or more": length >= window,
        **({} if keep_settled else {"Alive at the cut": is_alive}),
        "In the train, tuning or held_out split": pl.col("split").is_not_null(),
    }
    attrition = [_attrition_row("Admissions in the data", stays, None)]
    for step, keep in steps.items():
        stays, removed = stays.filter(keep), stays.remove(keep)
        attrition.append(_attrition_row(step, stays, removed))
    return stays, attrition


def _attrition_row(step: str, stays: pl.DataFrame, removed: pl.DataFrame | None) -> dict[str, object]:
    return {
        "step": step,
        "admissions": len(stays),
        "patients": stays["subject_id"].n_unique(),
        "removed": None if removed is None else len(removed),
        "removed_patients": None if removed is None else removed["subject_id"].n_unique(),
    }


def _in_icu(arrivals: pl.DataFrame, cohort: pl.DataFrame, window: timedelta | None) -> pl.Series:
    """The admissions that reach an ICU within the window, or without one, at any time of the stay."""
    margin = timedelta(days=limits.LABEL_DAYS_OUTSIDE_STAY)
    last = pl.col("admitted") + window if window else pl.col("discharged") + margin
    timed = arrivals.join(cohort.select("admission_id", "admitted", "discharged"), on="admission_id")
    return timed.filter(pl.col("time").is_between(pl.col("admitted") - margin, last))["admission_id"]


def _check_splits(cohort: pl.DataFrame, attrition: pl.DataFrame, data_name: str) -> None:
    if cohort.filter(split=layout.TRAIN).is_empty():
        left = attrition.drop_nulls("removed").select("step", "admissions").rows()
        steps = "".join(f"\n  {step}: {count}" for step, count in left)
        raise RepbenchError(
            f"No admission of {data_name} is left to train on. Check observation_hours and the site:{steps}"
        )


def _captures(codes: list[str], patterns: Sequence[str], column: str) -> pl.Expr:
    values = {code: captured(code, patterns) or UNKNOWN for code in matching(codes, patterns)}
    return pl.col(column).replace_strict(values, default=UNKNOWN, return_dtype=pl.String)


def _age() -> pl.Expr:
    return ((pl.col("admitted") - pl.col("born")) / YEAR).cast(pl.Float32)


def _overlapping(stays: pl.DataFrame) -> pl.Series:
    """`stays` is in order of admission. One that begins just as another ends does not overlap it."""
    ended_before = pl.col("discharged").cum_max().forward_fill().shift().over("subject_id")
    next_begins = pl.col("admitted").shift(-1).over("subject_id")
    return stays.filter((pl.col("admitted") < ended_before) | (next_begins < pl.col("discharged")))["admission_id"]


def _latest_known(cohort: pl.DataFrame, rows: pl.DataFrame, window: timedelta) -> pl.DataFrame:
    """Each admission's own code if it has one by the cut, else the latest that belongs to no admission."""
    cuts = cohort.select(*KEY, "source_id", cut=pl.col("admitted") + window).sort("cut")
    rows = rows.with_columns(pl.col("time").fill_null(datetime.min)).sort("time", "code")

    def latest(candidates: pl.DataFrame, *by: str) -> pl.Series:
        candidates = candidates.select(*by, "time", "code")
        return cuts.join_asof(candidates, left_on="cut", right_on="time", by=by, check_sortedness=False)["code"]

    own = latest(rows.drop_nulls("source_id"), "subject_id", "source_id")
    shared = latest(rows.filter(pl.col("source_id").is_null()), "subject_id")
    return cuts.select("admission_id", code=own.fill_null(shared))
