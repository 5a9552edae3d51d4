"""Build the cohort: the admissions that last until the cut, with what is known of each on arrival."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import get_args

import polars as pl

from repbench import limits
from repbench.cohort.deaths import with_deaths
from repbench.cohort.linking import link
from repbench.cohort.stays import pair_stays
from repbench.config.patterns import UNKNOWN, captured, matching
from repbench.config.site import Attribute, Coding
from repbench.errors import RepbenchError
from repbench.sources import layout

log = logging.getLogger(__name__)

KEY = ["subject_id", "admission_id"]
YEAR = timedelta(days=365.25)
DOUBTFUL_DEATHS = {
    "died_by_date": "counted as dying, by a date of death on the day of discharge",
    "died_soon_after": "counted as surviving, with a death in the 24 hours after discharge",
}


@dataclass(frozen=True)
class Cohort:
    stays: pl.DataFrame  # Every stay, since one left out still claims its own events.
    admissions: pl.DataFrame
    attrition: pl.DataFrame


def build_cohort(folder: Path, coding: Coding, observation_hours: float, for_training: bool = True) -> Cohort:
    description = layout.read_description(folder)
    by_id, codes = description["has_admission_ids"], layout.read_codes(folder)
    markers = _read_markers(folder, description["shards"], codes, coding)

    def rows_of(patterns: Sequence[str]) -> pl.DataFrame:
        return markers.filter(pl.col("code").is_in(matching(codes, patterns)))

    stays = pair_stays(rows_of(coding.admission), rows_of(coding.discharge), by_id)
    if stays.is_empty():
        raise RepbenchError(
            f"No code in {description['data']} matches the site's admission patterns {list(coding.admission)}. "
            "Check site, or coding.admission in the site file."
        )
    window = timedelta(hours=observation_hours)
    cohort, attrition = _select(stays.join(layout.read_splits(folder), on="subject_id", how="left"), window)

    cohort = cohort.with_columns(discharge_type=_captures(codes, coding.discharge, "discharge_code"))
    cohort = with_deaths(cohort, stays, rows_of(coding.death), coding)
    births = rows_of(coding.birth).group_by("subject_id").agg(born=pl.col("time").min())
    icu_ids = link(rows_of(coding.icu_admission), stays, by_id)["admission_id"].drop_nulls()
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
        "with an ICU stay": pl.col("icu"),
        "overlapping another admission": pl.col("admission_id").is_in(_overlapping(stays).implode()),
        "renumbered, as another patient has the same id": pl.col("admission_id") != pl.col("source_id"),
        "without a mortality label, as the death has no time": pl.col("died").is_null(),
        **{what: pl.col(name) for name, what in DOUBTFUL_DEATHS.items()},
    }
    attrition += [_attrition_row(f"Of those, {what}", cohort.filter(test), None) for what, test in noteworthy.items()]
    attrition += [_attrition_row(f"Split {name}", cohort.filter(split=name), None) for name in layout.SPLITS]
    table = pl.DataFrame(attrition, schema_overrides={"removed": pl.Int64})
    if for_training:
        _check_splits(cohort, table, description["data"])
    log.info("%s of %s admissions are in the cohort", f"{len(cohort):,}", f"{len(stays):,}")
    return Cohort(
        stays.select(*KEY, "source_id", "admitted", "discharged"),
        cohort.drop(DOUBTFUL_DEATHS).sort("admission_id"),
        table,
    )


def in_cohort(admissions: pl.DataFrame, cohort: str) -> pl.DataFrame:
    return admissions.filter("icu") if cohort == "icu" else admissions


def _read_markers(folder: Path, shards: int, codes: list[str], coding: Coding) -> pl.DataFrame:
    """The few rows that describe a patient or a stay."""
    wanted = matching(codes, [*coding.descriptions, *coding.icu_admission])
    scans = (
        layout.scan_shard(folder, shard).select("subject_id", "source_id", "time", "code") for shard in range(shards)
    )
    return pl.concat(scan.filter(pl.col("code").is_in(wanted)).collect() for scan in scans)


def _select(stays: pl.DataFrame, window: timedelta) -> tuple[pl.DataFrame, list[dict[str, object]]]:
    length = pl.col("discharged") - pl.col("admitted")
    steps = {
        "With an id and a time of admission": pl.col("admission_id").is_not_null() & pl.col("admitted").is_not_null(),
        "With one time of admission and of discharge": ~pl.col("ambiguous"),
        "With a discharge": pl.col("discharged").is_not_null(),
        "Discharged no earlier than admitted": length >= timedelta(0),
        f"Discharged within {limits.STAY_YEARS} years, so not on a placeholder date": length
        <= limits.STAY_YEARS * YEAR,
        f"Lasting {window / timedelta(hours=1):g} hours or more": length >= window,
        "In the train, tuning or held_out split": pl.col("split").is_not_null(),
    }
    attrition = [_attrition_row("Admissions in the data", stays, None)]
    for step, keep in steps.items():
        before, stays = len(stays), stays.filter(keep)
        attrition.append(_attrition_row(step, stays, before - len(stays)))
    return stays, attrition


def _attrition_row(step: str, stays: pl.DataFrame, removed: int | None) -> dict[str, object]:
    return {"step": step, "admissions": len(stays), "patients": stays["subject_id"].n_unique(), "removed": removed}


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
    candidates = cohort.select(*KEY, "source_id", "admitted").join(rows.rename({"source_id": "owner"}), on="subject_id")
    known = candidates.filter(
        (pl.col("time") <= pl.col("admitted") + window).fill_null(True),
        (pl.col("owner") == pl.col("source_id")).fill_null(True),
    )
    return known.group_by("admission_id").agg(pl.col("code").sort_by("owner", "time", "code").last())
