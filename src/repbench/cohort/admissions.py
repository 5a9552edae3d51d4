"""Find the stays and the patients, and choose the admissions that models are pretrained on."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path

import polars as pl

from repbench.cohort.deaths import UNCERTAIN_DEATHS, with_deaths
from repbench.cohort.descriptions import YEAR, Descriptions
from repbench.cohort.linking import link_events
from repbench.cohort.stays import pair_stays
from repbench.config import limits
from repbench.config.patterns import matching
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.sources import layout
from repbench.sources.exclusions import RowCount, RowCounts

log = logging.getLogger(__name__)

KEY = ["subject_id", "admission_id"]
ATTRITION = {"step": pl.String} | dict.fromkeys(("admissions", "patients", "removed", "removed_patients"), pl.Int64)
ICU_MARGIN = timedelta(days=limits.LABEL_DAYS_OUTSIDE_STAY)


class Criterion(StrEnum):
    """What an admission must meet to be in the cohort, as the attrition table words it."""

    IDENTIFIED = "With an id and a time of admission"
    UNAMBIGUOUS = "With one time of admission and of discharge"
    DISCHARGED = "With a discharge"
    IN_ORDER = "Discharged no earlier than admitted"
    NO_PLACEHOLDER = f"Discharged within {limits.STAY_YEARS} years, so not on a placeholder date"
    LONG_ENOUGH = "Lasting {hours:g} hours or more"
    ALIVE = "Alive at hour {hours:g}"
    IN_A_SPLIT = "In the train, tuning or held_out split"


@dataclass(frozen=True)
class Cohort:
    """The stays and the patients of a dataset, and how the admissions for pretraining were chosen."""

    # Every stay, since one that is left out still claims its events. Only a `usable` one can hold a sample.
    stays: pl.DataFrame
    admissions: pl.DataFrame
    patients: pl.DataFrame  # Those in a split, each with their `shard`, and whether they are in the `icu` cohort.
    attrition: pl.DataFrame
    descriptions: Descriptions


def build_cohort(folder: Path, coding: Coding, pretraining_hours: float, keep_settled: bool = False) -> Cohort:
    """Choose the cohort of a MEDS folder that repbench wrote.

    With `keep_settled`, as published, the dead stay in, and the ICU cohort takes those who get there later.
    """
    descriptions, window = Descriptions.read(folder, coding), timedelta(hours=pretraining_hours)
    patients = _read_patients(folder)
    stays = _read_stays(descriptions, layout.read_description(folder).get("time_zone"))
    stays = stays.join(patients.drop("shard"), on="subject_id", how="left", maintain_order="left")
    criteria = _criteria(window, keep_settled)
    chosen, steps = _apply_criteria(stays, criteria, pretraining_hours)

    # A stay that is short, or has not ended, can hold a sample all the same.
    is_usable = pl.all_horizontal(
        *(criteria[name] for name in (Criterion.IDENTIFIED, Criterion.UNAMBIGUOUS, Criterion.IN_A_SPLIT)),
        *(criteria[name].fill_null(True) for name in (Criterion.IN_ORDER, Criterion.NO_PLACEHOLDER)),
    )
    stays = stays.with_columns(usable=is_usable.fill_null(False))
    described = descriptions.at(stays.filter("usable").with_columns(prediction_time=pl.col("admitted") + window))
    described = described.with_columns(
        icu=is_in_icu(keep_settled), pretrained=pl.col("admission_id").is_in(chosen["admission_id"].implode())
    )
    admissions = described.filter("pretrained").select(*KEY, "split", pl.exclude(*KEY, "split")).sort("admission_id")
    rows = steps + _subgroup_rows(admissions, stays, "" if keep_settled else f"by hour {pretraining_hours:g}")
    log.info("%s of %s admissions are in the pretraining cohort", f"{len(admissions):,}", f"{len(stays):,}")

    helpers = ("ambiguous", "prediction_time", *UNCERTAIN_DEATHS)
    return Cohort(
        pl.concat([described, stays.filter(~pl.col("usable"))], how="diagonal").drop(helpers),
        admissions.drop(*helpers, "usable", "pretrained", "icu_since", "dead_since", "death_untimed"),
        patients.with_columns(icu=pl.col("subject_id").is_in(admissions.filter("icu")["subject_id"].implode())),
        pl.DataFrame(rows, ATTRITION, orient="row"),
        descriptions,
    )


def in_cohort(rows: pl.DataFrame, cohort: str) -> pl.DataFrame:
    """The admissions, patients or samples of the cohort `icu` or `all`."""
    return rows.filter("icu") if cohort == "icu" else rows


def is_in_icu(keep_settled: bool) -> pl.Expr:
    """Whether a stay has reached an ICU by its `prediction_time`, or with `keep_settled`, does at any time."""
    last = pl.coalesce(pl.col("discharged") + ICU_MARGIN, "icu_since") if keep_settled else pl.col("prediction_time")
    return (pl.col("icu_since") <= last).fill_null(False)


def is_alive(time: pl.Expr) -> pl.Expr:
    return (pl.col("dead_since") > time).fill_null(True)


def check_training_split(cohort: Cohort, data_name: str) -> None:
    """Refuse a cohort that has no admission to pretrain on."""
    if cohort.stays.is_empty():
        raise RepbenchError(
            f"No code in {data_name} matches the site's admission patterns "
            f"{list(cohort.descriptions.coding.admission)}. Check site, or coding.admission in the site file."
        )
    if cohort.admissions.filter(split=layout.TRAIN).is_empty():
        left = cohort.attrition.drop_nulls("removed").select("step", "admissions").rows()
        steps = "".join(f"\n  {step}: {count}" for step, count in left)
        raise RepbenchError(
            f"No admission of {data_name} is left to train on. Check pretraining_hours and the site:{steps}"
        )


def _read_patients(folder: Path) -> pl.DataFrame:
    subjects = pl.col("subject_id").rle().struct.field("value").alias("subject_id")
    shards = (
        layout.scan_shard(folder, shard).select(subjects).with_columns(shard=pl.lit(shard, pl.Int32)).collect()
        for shard in range(layout.read_description(folder)["shards"])
    )
    return pl.concat(shards).join(layout.read_splits(folder), on="subject_id").sort("subject_id")


def _read_stays(descriptions: Descriptions, time_zone: str | None) -> pl.DataFrame:
    """Every stay, in order of patient and admission, with how it began and ended."""
    coding, rows = descriptions.coding, descriptions.matching
    stays = pair_stays(rows(coding.admission), rows(coding.discharge))
    stays = stays.with_columns(discharge_type=descriptions.captured(coding.discharge, "discharge_code"))
    stays = with_deaths(stays, rows(coding.death), link_events(rows(coding.death_flag), stays), coding, time_zone)
    arrivals = link_events(rows(coding.icu_admission), stays).join(stays, on="admission_id")
    arrivals = arrivals.filter(pl.col("time") >= pl.col("admitted") - ICU_MARGIN)
    undated = matching(descriptions.codes, coding.undated_discharge)
    first_arrivals = arrivals.group_by("admission_id").agg(icu_since=pl.min("time"))
    return stays.join(first_arrivals, on="admission_id", how="left", maintain_order="left").select(
        *KEY,
        *("source_id", "admitted", "discharged", "discharge_type", "died", "dead_since", "death_untimed"),
        *("icu_since", "ambiguous"),
        *UNCERTAIN_DEATHS,
        admission_type=descriptions.captured(coding.admission, "admission_code"),
        undated_discharge=pl.col("discharge_code").is_in(undated).fill_null(False),
        record_hours=pl.lit(coding.record_hours, pl.Float64),
    )


def _criteria(window: timedelta, keep_settled: bool) -> dict[Criterion, pl.Expr]:
    length = pl.col("discharged") - pl.col("admitted")
    criteria = {
        Criterion.IDENTIFIED: pl.col("admission_id").is_not_null() & pl.col("admitted").is_not_null(),
        Criterion.UNAMBIGUOUS: ~pl.col("ambiguous"),
        Criterion.DISCHARGED: pl.col("discharged").is_not_null(),
        Criterion.IN_ORDER: length >= timedelta(0),
        Criterion.NO_PLACEHOLDER: length <= limits.STAY_YEARS * YEAR,
        Criterion.LONG_ENOUGH: length >= window,
        Criterion.ALIVE: is_alive(pl.col("admitted") + window),
        Criterion.IN_A_SPLIT: pl.col("split").is_not_null(),
    }
    if keep_settled:
        del criteria[Criterion.ALIVE]
    return criteria


def _apply_criteria(
    stays: pl.DataFrame, criteria: dict[Criterion, pl.Expr], hours: float
) -> tuple[pl.DataFrame, list[tuple]]:
    """The stays that meet every criterion, and a row of the attrition table for each criterion."""
    counts, steps = RowCounts(), [_attrition_row("Admissions in the data", stays)]
    for criterion, is_met in criteria.items():
        stays = counts.exclude(stays, "admissions", {criterion: ~is_met.fill_null(False)})
        steps.append(_attrition_row(criterion.format(hours=hours), stays, counts.get("admissions", criterion)))
    return stays, steps


def _subgroup_rows(cohort: pl.DataFrame, stays: pl.DataFrame, icu_by: str) -> list[tuple]:
    """The attrition table's last rows, which describe the cohort and remove nothing."""
    subgroups = {
        f"admitted to an ICU {icu_by}" if icu_by else "with an ICU stay": pl.col("icu"),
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


def _overlapping(stays: pl.DataFrame) -> pl.Series:
    """The stays that overlap another. `stays` is in order of admission. Stays that only touch don't overlap."""
    ended_before = pl.col("discharged").cum_max().forward_fill().shift().over("subject_id")
    next_begins = pl.col("admitted").shift(-1).over("subject_id")
    return stays.filter((pl.col("admitted") < ended_before) | (next_begins < pl.col("discharged")))["admission_id"]
