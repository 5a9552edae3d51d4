"""Choose the samples. Each is a patient, a prediction time, and the admission that it falls in, if any."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import polars as pl

from repbench.cohort.admissions import KEY, is_alive, is_in_icu
from repbench.cohort.descriptions import Descriptions
from repbench.cohort.linking import link_by_time, with_bounded_ends
from repbench.config.patterns import UNKNOWN
from repbench.errors import RepbenchError
from repbench.io.schemas import SAMPLE_KEYS
from repbench.sources import layout
from repbench.sources.clock import to_utc

log = logging.getLogger(__name__)

# These tell samples apart before they have their `sample_id`.
IDENTITY = [*KEY, "prediction_time"]
SAMPLE_COUNTS = {"time": pl.String} | dict.fromkeys(("samples", "patients", "outside", "outside_patients"), pl.Int64)
ALL_SAMPLES = "All"


@dataclass(frozen=True)
class Sampling:
    """When predictions are made, apart from the times of label files."""

    observation_hours: Sequence[float]
    at_discharge: bool = False
    keep_settled: bool = False
    data_end: datetime | None = None  # In UTC. Without it, nothing says how long an open admission has lasted.

    @classmethod
    def of(cls, meds: Path, data_end: str | datetime | None, **others: Any) -> Self:
        """From the `sampling` of the settings, for the data in this MEDS folder."""
        return cls(data_end=moment_in_utc(data_end, meds), **others)


def moment_in_utc(given: str | datetime | None, meds: Path) -> datetime | None:
    """Convert a time that the user gave, such as `data_end`. One without a zone is in that of the data."""
    if given is None:
        return None
    moment = datetime.fromisoformat(str(given))
    if (offset := moment.utcoffset()) is not None:
        return moment.replace(tzinfo=None) - offset
    converted: datetime = to_utc(pl.Series([moment]), layout.read_description(meds).get("time_zone")).item()
    return converted


def build_samples(
    stays: pl.DataFrame,
    patients: pl.DataFrame,
    descriptions: Descriptions,
    sampling: Sampling,
    given_times: Sequence[pl.DataFrame] = (),
) -> pl.DataFrame:
    """The samples, with what is known of each patient by then. `given_times` come from `with_admissions`.

    `hours` is the entry of `observation_hours` that a sample stands for. One sample can serve several purposes.
    """
    if (end := descriptions.coding.record_hours) and max(sampling.observation_hours, default=0) > end:
        raise RepbenchError(
            f"observation_hours is {max(sampling.observation_hours):g}, but the records of this data end at hour "
            f"{end:g}. Set it to that or less."
        )
    usable, discharged = stays.filter("usable"), pl.col("discharged")
    parts = [_at_hour(usable, hours, sampling) for hours in sampling.observation_hours]
    at_discharge = usable.filter(sampling.at_discharge, discharged.is_not_null(), ~pl.col("undated_discharge"))
    parts.append(at_discharge.select(*KEY, prediction_time=discharged, hours=None, at_discharge=True))
    parts += [times.select(IDENTITY) for times in given_times]
    moments = pl.concat(parts, how="diagonal_relaxed").group_by(IDENTITY)
    rows = moments.agg(pl.col("hours").cast(pl.Float64).max(), pl.col("at_discharge").any())

    of_stay = usable.select(*KEY, "source_id", "admitted", "discharged", "icu_since", "admission_type")
    rows = rows.join(of_stay, on=KEY, how="left").join(patients.drop("icu"), on="subject_id")
    rows = rows.with_columns(pl.col("admission_type").fill_null(UNKNOWN), icu=is_in_icu(sampling.keep_settled))
    rows = rows.drop("discharged", "icu_since").sort("admission_id", "subject_id", "prediction_time", nulls_last=True)
    samples = descriptions.at(rows).with_columns(sample_id=pl.int_range(pl.len(), dtype=pl.Int64))
    log.info("%s samples of %s patients", f"{len(samples):,}", f"{samples['subject_id'].n_unique():,}")
    return samples.select(*SAMPLE_KEYS, pl.exclude(SAMPLE_KEYS.names()))


def check_training_samples(samples: pl.DataFrame, data_name: str) -> None:
    if samples.filter(split=layout.TRAIN).is_empty():
        raise RepbenchError(
            f"The training split of {data_name} has no sample to fit probes on. Lower observation_hours, which no "
            "admission lasts, or give labels of training patients too."
        )


def with_admissions(times: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """Give each `subject_id` and `time` the admission that it falls in, and name the time `prediction_time`."""
    is_usable = pl.col("admission_id").is_in(stays.filter("usable")["admission_id"].implode())
    linked = link_by_time(times, with_bounded_ends(stays)).rename({"time": "prediction_time"})
    return linked.with_columns(admission_id=pl.when(is_usable).then("admission_id"))


def count_samples(samples: pl.DataFrame) -> pl.DataFrame:
    """The samples and patients at each kind of prediction time, and how many of them are `outside` any admission."""
    hours, patient, is_outside = pl.col("hours"), pl.col("subject_id"), pl.col("admission_id").is_null()
    kinds = {f"Hour {each:g}": hours == each for each in samples["hours"].drop_nulls().unique().sort()}
    kinds |= {
        "Discharge": hours.is_null() & pl.col("at_discharge"),
        "Other times, from label files": hours.is_null() & ~pl.col("at_discharge"),
    }
    found = {name: rows for name, test in kinds.items() if len(rows := samples.filter(test))}
    counts = (pl.len(), patient.n_unique(), is_outside.sum(), patient.filter(is_outside).n_unique().alias("outside"))
    table = [(name, *rows.select(counts).row(0)) for name, rows in (found | {ALL_SAMPLES: samples}).items()]
    return pl.DataFrame(table, SAMPLE_COUNTS, orient="row")


def _at_hour(stays: pl.DataFrame, hours: float, sampling: Sampling) -> pl.DataFrame:
    """The stays that last until this hour."""
    time = pl.col("admitted") + timedelta(hours=hours)
    lasts = time <= pl.col("discharged").fill_null(pl.lit(sampling.data_end, pl.Datetime("us")))
    at_risk = stays.filter(lasts, is_alive(time) | sampling.keep_settled)
    return at_risk.select(*KEY, prediction_time=time, hours=pl.lit(hours, pl.Float64))
