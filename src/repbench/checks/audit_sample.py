"""The sample that the leakage audits share: admissions whose events after the prediction time were rewritten.

The sample goes through the cohort stages again. Whatever is computed from before the prediction time must not change.
"""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from repbench.cohort.admissions import build_cohort
from repbench.cohort.events import code_table, shard_events
from repbench.cohort.linking import codes_joined_by_time
from repbench.config.patterns import matching
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.io.frames import read_frame, write_frame
from repbench.sources import layout
from repbench.sources.writer import writing_meds

SAMPLED_PER_COHORT = 150
PLANTED_PER_ADMISSION = 20
DELAY = timedelta(minutes=97)
PARTS = ("events", "admissions", "codes")


@dataclass(frozen=True)
class AuditSample:
    """The rewritten admissions under their original ids, as the cohort stages give them."""

    events: pl.DataFrame
    admissions: pl.DataFrame
    codes: pl.DataFrame

    def save(self, folder: Path, data_name: str) -> None:
        for part in PARTS:
            write_frame(getattr(self, part), folder / f"{part}.parquet", part, data_name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(read_frame(folder / f"{part}.parquet", part) for part in PARTS))


def one_per_patient(admissions: pl.DataFrame) -> pl.DataFrame:
    """One random admission of each patient, in a random order that is the same on every call."""
    return admissions.sample(fraction=1, shuffle=True, seed=0).unique("subject_id", keep="first", maintain_order=True)


def rewrite_sample(
    source: Path, target: Path, admissions: pl.DataFrame, coding: Coding, hours: float, keep_settled: bool = False
) -> AuditSample:
    """Sample from the MEDS folder `source`, write the rewritten patients to `target`, and build their cohort."""
    description = layout.read_description(source)
    shuffled = one_per_patient(admissions)
    sample = pl.concat([shuffled.filter(icu=icu).head(SAMPLED_PER_COHORT) for icu in (True, False)])
    times = sample.select("subject_id", "source_id", prediction_time=pl.col("admitted") + timedelta(hours=hours))
    is_sampled = pl.col("subject_id").is_in(sample["subject_id"].to_list())
    rows = pl.concat(layout.scan_shard(source, n).filter(is_sampled).collect() for n in range(description["shards"]))
    all_codes = layout.read_codes(source)
    rewritten = _rewrite_future(rows.sort(pl.all()), times, all_codes, coding, keep_settled)
    with writing_meds(target, description["data"], shards=1, split_seed=0) as writer:
        writer.add("audit", layout.with_meds_names(rewritten))
        # Neither the sampling nor the rewriting may change how a family joins its admissions.
        joined_by_time = codes_joined_by_time(all_codes, layout.read_codes_with_ids(source), coding)
        writer.codes_with_ids = set(all_codes) - joined_by_time
        writer.given_splits = dict.fromkeys(sample["subject_id"], "train")

    cohort = build_cohort(target, coding, hours, keep_settled=keep_settled)
    codes = code_table(layout.read_codes(target), cohort, coding)
    events, _ = shard_events(target, 0, cohort.stays, cohort.admissions, codes, coding.duplicates == "drop")
    # Where ids were made up, the sample's differ from the cohort's.
    identity = ["subject_id", "source_id", "admitted", "icu"]
    rebuilt = cohort.admissions.join(sample.select(*identity, original="admission_id"), on=identity, nulls_equal=True)
    if len(rebuilt) < len(sample):
        raise RepbenchError(
            f"Leakage audit: {len(sample) - len(rebuilt)} of {len(sample)} sampled admissions changed cohort when "
            "their future changed. Check coding.admission and coding.discharge in the site file."
        )
    events = events.join(rebuilt.select("admission_id", "original"), on="admission_id", maintain_order="left")
    events, rebuilt = (frame.with_columns(admission_id="original").drop("original") for frame in (events, rebuilt))
    return AuditSample(events.sort("admission_id", maintain_order=True), rebuilt, codes)


def _rewrite_future(
    rows: pl.DataFrame, times: pl.DataFrame, codes: list[str], coding: Coding, keep_settled: bool
) -> pl.DataFrame:
    """Replace the events after each `prediction_time` by random ones, which claim to have begun before it."""
    rng, columns, prediction_time = np.random.default_rng(0), rows.columns, pl.col("prediction_time")
    rows = rows.join(times.drop("source_id"), on="subject_id", maintain_order="left")
    # The sample is alive at the prediction time, so an earlier death is one that a discharge overrules.
    rows = rows.remove(pl.col("code").is_in(matching(codes, coding.death)), pl.col("time") <= prediction_time)
    discharge_codes = matching(codes, coding.discharge)
    # These decide who is in which cohort. They are delayed, and a discharge gets another code, but they stay.
    admission_codes = matching(codes, [*coding.admission, *(coding.icu_admission if keep_settled else ())])
    cohort_codes = {*admission_codes, *discharge_codes}
    other_codes = pl.Series(sorted(set(codes) - cohort_codes - set(matching(codes, coding.birth))), dtype=pl.String)
    is_late = (pl.col("time") > prediction_time).fill_null(False)
    defines_cohort = pl.col("code").is_in(list(cohort_codes))
    next_discharge = dict(zip(discharge_codes, [*discharge_codes[1:], *discharge_codes[:1]], strict=True))
    rows = rows.with_columns(
        code=pl.when(pl.col("time") >= prediction_time).then(pl.col("code").replace(next_discharge)).otherwise("code")
    )

    late = rows.filter(is_late, ~defines_cohort).sample(fraction=0.8, seed=0)
    # The first moment after the prediction time is where an off-by-one would show.
    planted = pl.concat([times] * PLANTED_PER_ADMISSION).with_columns(time=prediction_time + timedelta(microseconds=1))
    invented = pl.concat([late.with_columns(pl.col("time") + DELAY), planted], how="diagonal")
    invented = invented.with_columns(
        code=other_codes.gather(rng.integers(len(other_codes), size=len(invented))),
        value=pl.Series(rng.lognormal(2, 2, len(invented)), dtype=pl.Float32),
        onset_time=prediction_time - DELAY,
    )
    delayed = rows.filter(is_late, defines_cohort).with_columns(pl.col("time") + DELAY)
    return pl.concat(part.select(columns) for part in (rows.filter(~is_late), delayed, invented))
