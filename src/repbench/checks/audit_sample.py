"""What the leakage audits share: a few samples whose patients' events after the prediction time were rewritten.

They go through the cohort stages again. Whatever is computed from before the prediction time must not change.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from repbench.cohort.admissions import build_cohort, in_cohort
from repbench.cohort.events import EventJoiner, code_table
from repbench.cohort.histories import HistoryBuilder
from repbench.cohort.linking import codes_joined_by_time
from repbench.cohort.sample_events import SampleEvents
from repbench.cohort.samples import Sampling, build_samples, with_admissions
from repbench.cohort.stays import pair_stays
from repbench.config.arms import Tokenization
from repbench.config.patterns import matching
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.io.frames import read_frame, write_frame
from repbench.sources import layout
from repbench.sources.writer import writing_meds

# A kind of sample is its cohort, and whether it is at an hour of observation, at a discharge, or in no admission.
SAMPLED_PER_KIND = 150
PLANTED_PER_SAMPLE = 20
DELAY = timedelta(minutes=97)
# The first moment after the prediction time is where an off-by-one would show.
MOMENT_LATER = timedelta(microseconds=1)
FORMAT_OF_PART = {"samples": "samples", "events": "events", "histories": "events", "codes": "codes"}
PREDICTION_TIME = pl.col("prediction_time")


@dataclass(frozen=True)
class AuditSample:
    """The rewritten samples under their original `sample_id`, as the cohort stages give them."""

    samples: pl.DataFrame
    events: pl.DataFrame
    histories: pl.DataFrame
    codes: pl.DataFrame

    def read_by(self, spec: Tokenization) -> SampleEvents:
        events = self.histories if spec.history == "patient" else self.events
        return SampleEvents(in_cohort(self.samples, spec.cohort), [events], self.codes)

    def save(self, folder: Path, data_name: str) -> None:
        for part, kind in FORMAT_OF_PART.items():
            write_frame(getattr(self, part), folder / f"{part}.parquet", kind, data_name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(read_frame(folder / f"{part}.parquet", kind) for part, kind in FORMAT_OF_PART.items()))


def one_per_patient(rows: pl.DataFrame) -> pl.DataFrame:
    """One random row of each patient, in a random order that is the same on every call."""
    return rows.sample(fraction=1, shuffle=True, seed=0).unique("subject_id", keep="first", maintain_order=True)


def rewrite_sample(
    source: Path, target: Path, samples: pl.DataFrame, coding: Coding, sampling: Sampling, coding_delay_days: float
) -> AuditSample:
    """Draw from `samples`, write their patients from the MEDS folder `source` to `target`, and build them again."""
    description, all_codes = layout.read_description(source), layout.read_codes(source)
    kind = ("icu", "at_discharge", pl.col("hours").is_null(), pl.col("admission_id").is_null())
    drawn = one_per_patient(samples).filter(pl.int_range(pl.len()).over(kind) < SAMPLED_PER_KIND)
    times = drawn.select("subject_id", "source_id", PREDICTION_TIME)
    is_drawn = pl.col("subject_id").is_in(drawn["subject_id"].to_list())
    rows = pl.concat(layout.scan_shard(source, n).filter(is_drawn).collect() for n in range(description["shards"]))
    joined_by_time = codes_joined_by_time(all_codes, layout.read_codes_with_ids(source), coding)
    rewritten = _rewrite_future(rows.sort(pl.all()), times, all_codes, coding, sampling.keep_settled)
    billing, stays = matching(all_codes, coding.billing), _stays_in(rows, all_codes, coding, joined_by_time)
    uncoded = _uncoded_billing(times, stays, billing, joined_by_time, coding_delay_days)
    with writing_meds(target, description["data"], shards=1, split_seed=0) as writer:
        writer.add("audit", layout.with_meds_names(pl.concat([rewritten, uncoded], how="diagonal_relaxed")))
        # Neither the sampling nor the rewriting may change how a family joins its admissions.
        writer.codes_with_ids = set(all_codes) - joined_by_time
        writer.given_splits = dict.fromkeys(drawn["subject_id"], "train")

    cohort = build_cohort(target, coding, 0, sampling.keep_settled)
    stays, codes = cohort.stays, code_table(cohort.descriptions)
    given = drawn.filter(pl.col("hours").is_null(), ~pl.col("at_discharge")).select("subject_id", time=PREDICTION_TIME)
    rebuilt = build_samples(stays, cohort.patients, cohort.descriptions, sampling, [with_admissions(given, stays)])
    # Where ids of admissions were made up, these differ from the cohort's.
    identity = ["subject_id", "source_id", "admitted", "prediction_time", "icu"]
    rebuilt = rebuilt.drop("sample_id").join(drawn.select(*identity, "sample_id"), on=identity, nulls_equal=True)
    if len(rebuilt) < len(drawn):
        raise RepbenchError(
            f"Leakage audit: {len(drawn) - len(rebuilt)} of {len(drawn)} samples changed cohort when their future "
            "changed. Check coding.admission and coding.discharge in the site file."
        )
    events = EventJoiner(target, stays, codes, coding.duplicates == "drop").read(0)
    histories = HistoryBuilder(target, stays, cohort.patients, codes, cohort.descriptions, coding_delay_days).read(0)
    return AuditSample(rebuilt.sort("sample_id"), events, histories, codes)


def a_moment_later(events: SampleEvents) -> SampleEvents:
    """The same samples with a leak, which the audit must be able to see."""
    return replace(events, samples=events.samples.with_columns(PREDICTION_TIME + MOMENT_LATER))


def _rewrite_future(
    rows: pl.DataFrame, times: pl.DataFrame, codes: list[str], coding: Coding, keep_settled: bool
) -> pl.DataFrame:
    """Replace the events after each `prediction_time` by random ones, which claim to have begun before it."""
    rng, columns, time = np.random.default_rng(0), rows.columns, pl.col("time")
    rows = rows.join(times.drop("source_id"), on="subject_id", maintain_order="left")
    # No timeline reads a death, and another code of discharge would change which deaths are overruled.
    rows = rows.remove(pl.col("code").is_in(matching(codes, coding.death)), time <= PREDICTION_TIME)
    discharge_codes = sorted(set(matching(codes, coding.discharge)) - set(matching(codes, coding.undated_discharge)))
    # These decide who is in which cohort. They are delayed, and a discharge gets another code, but they stay.
    icu_admission = coding.icu_admission if keep_settled else ()
    cohort_codes = matching(codes, [*coding.admission, *coding.discharge, *icu_admission])
    other_codes = pl.Series(sorted(set(codes) - {*cohort_codes, *matching(codes, coding.birth)}), dtype=pl.String)
    is_late, defines_cohort = (time > PREDICTION_TIME).fill_null(False), pl.col("code").is_in(cohort_codes)
    next_discharge = dict(zip(discharge_codes, [*discharge_codes[1:], *discharge_codes[:1]], strict=True))
    rows = rows.with_columns(
        code=pl.when(time >= PREDICTION_TIME).then(pl.col("code").replace(next_discharge)).otherwise("code")
    )

    late = rows.filter(is_late, ~defines_cohort).sample(fraction=0.8, seed=0)
    planted = pl.concat([times] * PLANTED_PER_SAMPLE).with_columns(time=PREDICTION_TIME + MOMENT_LATER)
    invented = pl.concat([late.with_columns(time + DELAY), planted], how="diagonal")
    invented = invented.with_columns(
        code=other_codes.gather(rng.integers(len(other_codes), size=len(invented))),
        value=pl.Series(rng.lognormal(2, 2, len(invented)), dtype=pl.Float32),
        onset_time=PREDICTION_TIME - DELAY,
    )
    delayed = rows.filter(is_late, defines_cohort).with_columns(time + DELAY)
    return pl.concat(part.select(columns) for part in (rows.filter(~is_late), delayed, invented))


def _stays_in(rows: pl.DataFrame, codes: list[str], coding: Coding, joined_by_time: set[str]) -> pl.DataFrame:
    """The stays whose times can be relied on."""
    rows = rows.with_columns(pl.when(~pl.col("code").is_in(list(joined_by_time))).then("source_id"))
    ends = (rows.filter(pl.col("code").is_in(matching(codes, each))) for each in (coding.admission, coding.discharge))
    return pair_stays(*ends).filter(~pl.col("ambiguous"), pl.col("admitted") <= pl.col("discharged"))


def _uncoded_billing(
    times: pl.DataFrame, stays: pl.DataFrame, billing: list[str], joined_by_time: set[str], coding_delay_days: float
) -> pl.DataFrame:
    """Billing codes that are stamped before the prediction time, but would not have been assigned by then."""
    coded_until = PREDICTION_TIME - timedelta(days=coding_delay_days)
    recent = times.select("subject_id", time=coded_until + MOMENT_LATER)
    # Those of an admission wait for its end, whatever their stamp.
    uncoded = stays.join(times.drop("source_id"), on="subject_id").filter(pl.col("discharged") > coded_until)
    by_id = uncoded.drop_nulls("source_id").select("subject_id", "source_id", time=coded_until - DELAY)
    by_time = uncoded.filter(stays["source_id"].count() == 0).select("subject_id", time="admitted")
    with_ids = [code for code in billing if code not in joined_by_time]
    parts = (
        rows.join(pl.DataFrame({"code": codes[:1]}, {"code": pl.String}), how="cross")
        for rows, codes in ((recent, billing), (by_id, with_ids), (by_time, billing))
    )
    return pl.concat(parts, how="diagonal")
