"""Build the cohort: the admissions that last until the prediction time, with what is known of each by then."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import get_args

import polars as pl

from repbench.cohort.deaths import UNCERTAIN_DEATHS, with_deaths
from repbench.cohort.linking import codes_joined_by_time, link_events
from repbench.cohort.stays import pair_stays
from repbench.config import limits
from repbench.config.patterns import UNKNOWN, captured, matching
from repbench.config.site import Attribute, Coding
from repbench.errors import RepbenchError
from repbench.sources import layout
from repbench.sources.exclusions import RowCount, RowCounts

log = logging.getLogger(__name__)

KEY = ["subject_id", "admission_id"]
YEAR = timedelta(days=365.25)
ATTRITION = {"step": pl.String} | dict.fromkeys(("admissions", "patients", "removed", "removed_patients"), pl.Int64)


class Criterion(StrEnum):
    """What an admission must meet to be in the cohort, as the attrition table words it."""

    IDENTIFIED = "With an id and a time of admission"
    UNAMBIGUOUS = "With one time of admission and of discharge"
    DISCHARGED = "With a discharge"
    IN_ORDER = "Discharged no earlier than admitted"
    NO_PLACEHOLDER = f"Discharged within {limits.STAY_YEARS} years, so not on a placeholder date"
    LONG_ENOUGH = "Lasting {hours:g} hours or more"
    ALIVE = "Alive at the prediction time"
    IN_A_SPLIT = "In the train, tuning or held_out split"


@dataclass(frozen=True)
class Cohort:
    """The admissions that are studied, and how they were chosen."""

    stays: pl.DataFrame  # Every stay, since one that is left out still claims its events.
    admissions: pl.DataFrame
    attrition: pl.DataFrame
    codes_by_time: set[str]  # Those whose events join an admission by time.


def build_cohort(
    folder: Path, coding: Coding, observation_hours: float, for_training: bool = True, keep_settled: bool = False
) -> Cohort:
    """Choose the cohort of a MEDS folder that repbench wrote.

    With `keep_settled`, as published, the dead stay in, and the ICU cohort takes those who get there later.
    """
    description, codes = layout.read_description(folder), layout.read_codes(folder)
    if coding.record_hours and observation_hours > coding.record_hours:
        raise RepbenchError(
            f"observation_hours is {observation_hours:g}, but the records of {description['data']} end at hour "
            f"{coding.record_hours:g}. Set it to that or less."
        )
    by_time = codes_joined_by_time(codes, layout.read_codes_with_ids(folder), coding)
    descriptive = _read_descriptive_rows(folder, description["shards"], codes, coding, by_time)
    window = timedelta(hours=observation_hours)

    def rows_matching(patterns: Sequence[str]) -> pl.DataFrame:
        return descriptive.filter(pl.col("code").is_in(matching(codes, patterns)))

    stays = pair_stays(rows_matching(coding.admission), rows_matching(coding.discharge))
    if stays.is_empty():
        raise RepbenchError(
            f"No code in {description['data']} matches the site's admission patterns {list(coding.admission)}. "
            "Check site, or coding.admission in the site file."
        )
    stays = stays.with_columns(discharge_type=_captured_part(codes, coding.discharge, "discharge_code"))
    flags = link_events(rows_matching(coding.death_flag), stays)
    stays = with_deaths(stays, rows_matching(coding.death), flags, coding, description.get("time_zone"))
    with_splits = stays.join(layout.read_splits(folder), on="subject_id", how="left")
    cohort, steps = _apply_criteria(with_splits, window, keep_settled)

    births = rows_matching(coding.birth).group_by("subject_id").agg(born=pl.col("time").min())
    icu_ids = _in_icu(link_events(rows_matching(coding.icu_admission), stays), cohort, None if keep_settled else window)
    age = ((pl.col("admitted") - pl.col("born")) / YEAR).cast(pl.Float32)
    cohort = cohort.join(births, on="subject_id", how="left").select(
        *KEY,
        "split",
        "source_id",
        "admitted",
        "discharged",
        "discharge_type",
        "died",
        *UNCERTAIN_DEATHS,
        icu=pl.col("admission_id").is_in(icu_ids.implode()),
        age=pl.when(pl.col("born") <= pl.col("admitted") + window).then(age),
        admission_type=_captured_part(codes, coding.admission, "admission_code"),
        undated_discharge=pl.col("discharge_code").is_in(matching(codes, coding.undated_discharge)),
        record_hours=pl.lit(coding.record_hours, pl.Float64),
    )
    for name in get_args(Attribute):
        patterns = coding.attributes.get(name, ())
        cohort = cohort.join(_latest_known(cohort, rows_matching(patterns), window), on="admission_id", how="left")
        cohort = cohort.with_columns(_captured_part(codes, patterns, "code").alias(name)).drop("code")

    attrition = pl.DataFrame(steps + _subgroup_rows(cohort, stays, keep_settled), ATTRITION, orient="row")
    if for_training:
        _check_training_split(cohort, attrition, description["data"])
    log.info("%s of %s admissions are in the cohort", f"{len(cohort):,}", f"{len(stays):,}")
    stays = stays.select(*KEY, "source_id", "admitted", "discharged")
    return Cohort(stays, cohort.drop(UNCERTAIN_DEATHS).sort("admission_id"), attrition, by_time)


def in_cohort(admissions: pl.DataFrame, cohort: str) -> pl.DataFrame:
    """The admissions of the cohort `icu` or `all`."""
    return admissions.filter("icu") if cohort == "icu" else admissions


def _read_descriptive_rows(
    folder: Path, shards: int, codes: list[str], coding: Coding, by_time: set[str]
) -> pl.DataFrame:
    """The few rows that describe a patient or a stay, each marked if it joins its stay `by_time`."""
    is_wanted = pl.col("code").is_in(matching(codes, [*coding.descriptions, *coding.icu_admission]))
    scans = (layout.scan_shard(folder, shard).filter(is_wanted) for shard in range(shards))
    rows = pl.concat(scan.select("subject_id", "source_id", "time", "onset_time", "code").collect() for scan in scans)
    is_by_time = pl.col("code").is_in(list(by_time))
    return rows.with_columns(by_time=is_by_time, source_id=pl.when(~is_by_time).then("source_id"))


def _apply_criteria(stays: pl.DataFrame, window: timedelta, keep_settled: bool) -> tuple[pl.DataFrame, list[tuple]]:
    """The stays that meet every criterion, and a row of the attrition table for each criterion."""
    length = pl.col("discharged") - pl.col("admitted")
    criteria = {
        Criterion.IDENTIFIED: pl.col("admission_id").is_not_null() & pl.col("admitted").is_not_null(),
        Criterion.UNAMBIGUOUS: ~pl.col("ambiguous"),
        Criterion.DISCHARGED: pl.col("discharged").is_not_null(),
        Criterion.IN_ORDER: length >= timedelta(0),
        Criterion.NO_PLACEHOLDER: length <= limits.STAY_YEARS * YEAR,
        Criterion.LONG_ENOUGH: length >= window,
        Criterion.ALIVE: (pl.col("dead_since") > pl.col("admitted") + window).fill_null(True),
        Criterion.IN_A_SPLIT: pl.col("split").is_not_null(),
    }
    if keep_settled:
        del criteria[Criterion.ALIVE]
    counts, steps = RowCounts(), [_attrition_row("Admissions in the data", stays)]
    for criterion, is_met in criteria.items():
        stays = counts.exclude(stays, "admissions", {criterion: ~is_met.fill_null(False)})
        step = criterion.format(hours=window / timedelta(hours=1))
        steps.append(_attrition_row(step, stays, counts.get("admissions", criterion)))
    return stays, steps


def _subgroup_rows(cohort: pl.DataFrame, stays: pl.DataFrame, keep_settled: bool) -> list[tuple]:
    """The attrition table's last rows, which describe the cohort and remove nothing."""
    subgroups = {
        "with an ICU stay" if keep_settled else "admitted to an ICU by the prediction time": pl.col("icu"),
        "overlapping another admission": pl.col("admission_id").is_in(_overlapping(stays).implode()),
        "renumbered, as another patient has the same id": pl.col("admission_id") != pl.col("source_id"),
        "without a mortality label, as the death has no time": pl.col("died").is_null(),
        "without a label of length of stay, as the discharge has no date": pl.col("undated_discharge"),
        **{words: pl.col(column) for column, words in UNCERTAIN_DEATHS.items()},
    }
    rows = [_attrition_row(f"Of those, {words}", cohort.filter(test)) for words, test in subgroups.items()]
    return rows + [_attrition_row(f"Split {name}", cohort.filter(split=name)) for name in layout.SPLITS]


def _attrition_row(step: str, left: pl.DataFrame, removed: RowCount | None = None) -> tuple:
    return step, len(left), left["subject_id"].n_unique(), removed and removed.rows, removed and removed.patients


def _in_icu(arrivals: pl.DataFrame, cohort: pl.DataFrame, window: timedelta | None) -> pl.Series:
    """The admissions that reach an ICU within the window, or without one, at any time of the stay."""
    margin = timedelta(days=limits.LABEL_DAYS_OUTSIDE_STAY)
    last = pl.col("admitted") + window if window else pl.col("discharged") + margin
    timed = arrivals.join(cohort.select("admission_id", "admitted", "discharged"), on="admission_id")
    return timed.filter(pl.col("time").is_between(pl.col("admitted") - margin, last))["admission_id"]


def _check_training_split(cohort: pl.DataFrame, attrition: pl.DataFrame, data_name: str) -> None:
    if cohort.filter(split=layout.TRAIN).is_empty():
        left = attrition.drop_nulls("removed").select("step", "admissions").rows()
        steps = "".join(f"\n  {step}: {count}" for step, count in left)
        raise RepbenchError(
            f"No admission of {data_name} is left to train on. Check observation_hours and the site:{steps}"
        )


def _captured_part(codes: list[str], patterns: Sequence[str], column: str) -> pl.Expr:
    """The part of each code in the column that the patterns capture, such as URGENT."""
    values = {code: captured(code, patterns) or UNKNOWN for code in matching(codes, patterns)}
    return pl.col(column).replace_strict(values, default=UNKNOWN, return_dtype=pl.String)


def _overlapping(stays: pl.DataFrame) -> pl.Series:
    """The stays that overlap another. `stays` is in order of admission. Stays that only touch don't overlap."""
    ended_before = pl.col("discharged").cum_max().forward_fill().shift().over("subject_id")
    next_begins = pl.col("admitted").shift(-1).over("subject_id")
    return stays.filter((pl.col("admitted") < ended_before) | (next_begins < pl.col("discharged")))["admission_id"]


def _latest_known(cohort: pl.DataFrame, rows: pl.DataFrame, window: timedelta) -> pl.DataFrame:
    """Each admission's latest code by the prediction time, or else the patient's latest that has no admission id."""
    times = cohort.select(*KEY, "source_id", prediction_time=pl.col("admitted") + window).sort("prediction_time")
    rows = rows.with_columns(pl.col("time").fill_null(datetime.min)).sort("time", "code")

    def latest(candidates: pl.DataFrame, *by: str) -> pl.Series:
        candidates = candidates.select(*by, "time", "code")
        return times.join_asof(candidates, left_on="prediction_time", right_on="time", by=by, check_sortedness=False)[
            "code"
        ]

    with_id = latest(rows.drop_nulls("source_id"), "subject_id", "source_id")
    without_id = latest(rows.filter(pl.col("source_id").is_null()), "subject_id")
    return times.select("admission_id", code=with_id.fill_null(without_id))
