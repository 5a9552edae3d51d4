"""Build the cohort: the admissions that last until the cut, with what is known of each on arrival."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import get_args

import meds
import polars as pl

from repbench.cohort.linking import link
from repbench.cohort.stays import pair_stays
from repbench.config.site import Attribute, Coding, captured, matching
from repbench.errors import RepbenchError
from repbench.sources import layout

log = logging.getLogger(__name__)

KEY = ["subject_id", "admission_id"]
UNKNOWN = "UNK"
YEAR = timedelta(days=365.25)


@dataclass(frozen=True)
class Cohort:
    stays: pl.DataFrame  # Every stay, since one left out still claims its own events.
    admissions: pl.DataFrame
    attrition: pl.DataFrame


def build_cohort(folder: Path, coding: Coding, observation_hours: float) -> Cohort:
    description = layout.read_description(folder)
    by_id, codes = description["has_admission_ids"], layout.read_codes(folder)
    markers = _read_markers(folder, description["shards"], codes, coding)

    def rows_of(patterns: Sequence[str]) -> pl.DataFrame:
        return markers.filter(pl.col("code").is_in(matching(codes, patterns)))

    stays = pair_stays(rows_of(coding.admission), rows_of(coding.discharge), by_id).sort("subject_id", "admitted")
    if stays.is_empty():
        raise RepbenchError(
            f"No code in {description['data']} matches the site's admission patterns {list(coding.admission)}. "
            "Check site, or coding.admission in the site file."
        )
    if not by_id:
        stays = stays.with_columns(admission_id=pl.int_range(1, pl.len() + 1, dtype=pl.Int64))
    window = timedelta(hours=observation_hours)
    cohort, attrition = _select(stays.join(layout.read_splits(folder), on="subject_id", how="left"), window)

    discharge_type = _captures(codes, coding.discharge, "discharge_code")
    died_there = [text for text in cohort.select(discharge_type).to_series().unique() if _means_death(text, coding)]
    deaths = cohort.join(rows_of([meds.death_code]).select("subject_id", "time"), on="subject_id")
    deaths = deaths.filter(pl.col("time").is_between(pl.col("admitted"), pl.col("discharged")))
    births = rows_of([meds.birth_code]).group_by("subject_id").agg(born=pl.col("time").min())
    icu_ids = link(rows_of(coding.icu_admission), stays, by_id).join(cohort, on=KEY)["admission_id"]
    cohort = cohort.join(births, on="subject_id", how="left").select(
        *KEY,
        "split",
        "admitted",
        "discharged",
        died=discharge_type.is_in(died_there) | pl.col("admission_id").is_in(deaths["admission_id"].implode()),
        icu=pl.col("admission_id").is_in(icu_ids.implode()),
        age=((pl.col("admitted") - pl.col("born")) / YEAR).cast(pl.Float32),
        admission_type=_captures(codes, coding.admission, "admission_code"),
        discharge_type=discharge_type,
    )
    for name in get_args(Attribute):
        patterns = coding.attributes.get(name, ())
        known = _latest_known(cohort, rows_of(patterns), window)
        cohort = cohort.join(known, on="admission_id", how="left")
        cohort = cohort.with_columns(_captures(codes, patterns, "code").alias(name)).drop("code")

    attrition.append(_attrition_row("Of those, with an ICU stay", cohort.filter("icu"), None))
    attrition += [_attrition_row(f"Split {name}", cohort.filter(split=name), None) for name in layout.SPLITS]
    table = pl.DataFrame(attrition, schema_overrides={"removed": pl.Int64})
    _check_splits(cohort, table, description["data"])
    log.info("%s of %s admissions are in the cohort", f"{len(cohort):,}", f"{len(stays):,}")
    return Cohort(stays.select(*KEY, "admitted", "discharged"), cohort.sort("admission_id"), table)


def in_cohort(admissions: pl.DataFrame, cohort: str) -> pl.DataFrame:
    return admissions.filter("icu") if cohort == "icu" else admissions


def _read_markers(folder: Path, shards: int, codes: list[str], coding: Coding) -> pl.DataFrame:
    """The few rows that describe a patient or a stay."""
    attributes = [pattern for patterns in coding.attributes.values() for pattern in patterns]
    stay = [*coding.admission, *coding.discharge, *coding.icu_admission]
    wanted = matching(codes, [meds.birth_code, meds.death_code, *stay, *attributes])
    scans = (layout.scan_shard(folder, shard).select(*KEY, "time", "code") for shard in range(shards))
    return pl.concat(scan.filter(pl.col("code").is_in(wanted)).collect() for scan in scans)


def _select(stays: pl.DataFrame, window: timedelta) -> tuple[pl.DataFrame, list[dict[str, object]]]:
    shared_ids = stays.filter(pl.col("admission_id").is_duplicated())["admission_id"].implode()
    length = pl.col("discharged") - pl.col("admitted")
    steps = {
        "With an id and a time of admission": pl.col("admission_id").is_not_null() & pl.col("admitted").is_not_null(),
        "With an id that no other patient has": ~pl.col("admission_id").is_in(shared_ids),
        "With one time of admission and of discharge": ~pl.col("ambiguous"),
        "With a discharge": pl.col("discharged").is_not_null(),
        "Discharged no earlier than admitted": length >= timedelta(0),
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
    if cohort.filter(split=meds.train_split).is_empty():
        steps = "".join(f"\n  {step}: {count}" for step, count in attrition.select("step", "admissions").rows())
        raise RepbenchError(
            f"No admission of {data_name} is left to train on. Check observation_hours and the site:{steps}"
        )


def _captures(codes: list[str], patterns: Sequence[str], column: str) -> pl.Expr:
    values = {code: captured(code, patterns) or UNKNOWN for code in matching(codes, patterns)}
    return pl.col(column).replace_strict(values, default=UNKNOWN, return_dtype=pl.String)


def _means_death(discharge_type: str, coding: Coding) -> bool:
    return captured(discharge_type.lower(), [pattern.lower() for pattern in coding.died_at_discharge]) is not None


def _latest_known(cohort: pl.DataFrame, rows: pl.DataFrame, window: timedelta) -> pl.DataFrame:
    """Each admission's own code if it has one by the cut, else the latest that belongs to no admission."""
    candidates = cohort.select(*KEY, "admitted").join(rows.rename({"admission_id": "owner"}), on="subject_id")
    known = candidates.filter(
        (pl.col("time") <= pl.col("admitted") + window).fill_null(True),
        (pl.col("owner") == pl.col("admission_id")).fill_null(True),
    )
    return known.group_by("admission_id").agg(pl.col("code").sort_by("owner", "time", "code").last())
