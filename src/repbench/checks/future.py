"""Give a sample of admissions another future, and take them through the cohort stages again."""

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
class Rewritten:
    events: pl.DataFrame
    admissions: pl.DataFrame
    codes: pl.DataFrame

    def save(self, folder: Path, data_name: str) -> None:
        for part in PARTS:
            write_frame(getattr(self, part), folder / f"{part}.parquet", part, data_name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(read_frame(folder / f"{part}.parquet", part) for part in PARTS))


def rewrite_sample(
    source: Path, target: Path, admissions: pl.DataFrame, coding: Coding, hours: float, keep_settled: bool = False
) -> Rewritten:
    """`target` receives the sampled patients as MEDS, with all that follows each one's cut rewritten."""
    description = layout.read_description(source)
    shuffled = admissions.sample(fraction=1, shuffle=True, seed=0).unique(
        "subject_id", keep="first", maintain_order=True
    )
    sample = pl.concat([shuffled.filter(icu=icu).head(SAMPLED_PER_COHORT) for icu in (True, False)])
    cuts = sample.select("subject_id", "source_id", cut=pl.col("admitted") + timedelta(hours=hours))
    is_sampled = pl.col("subject_id").is_in(sample["subject_id"].to_list())
    rows = pl.concat(layout.scan_shard(source, n).filter(is_sampled).collect() for n in range(description["shards"]))
    known = layout.read_codes(source)
    rewritten = _other_future(rows.sort(pl.all()), cuts, known, coding, keep_settled)
    with writing_meds(target, description["data"], shards=1, split_seed=0) as writer:
        writer.add("audit", layout.with_meds_names(rewritten))
        # Neither the sampling nor the rewriting may change how a family joins its admissions.
        writer.codes_with_ids = set(known) - codes_joined_by_time(known, layout.read_codes_with_ids(source), coding)
        writer.own_splits = dict.fromkeys(sample["subject_id"], "train")

    cohort = build_cohort(target, coding, hours, keep_settled=keep_settled)
    codes = code_table(layout.read_codes(target), cohort, coding)
    events, _ = shard_events(target, 0, cohort.stays, cohort.admissions, codes, coding.duplicates == "drop")
    # Where ids were made up, the sample's differ from the cohort's.
    identity = ["subject_id", "source_id", "admitted", "icu"]
    again = cohort.admissions.join(sample.select(*identity, original="admission_id"), on=identity, nulls_equal=True)
    if len(again) < len(sample):
        raise RepbenchError(
            f"Leakage audit: {len(sample) - len(again)} of {len(sample)} sampled admissions changed cohort when their "
            "future changed. Check coding.admission and coding.discharge in the site file."
        )
    events = events.join(again.select("admission_id", "original"), on="admission_id", maintain_order="left")
    events, again = (frame.with_columns(admission_id="original").drop("original") for frame in (events, again))
    return Rewritten(events.sort("admission_id", maintain_order=True), again, codes)


def _other_future(
    rows: pl.DataFrame, cuts: pl.DataFrame, codes: list[str], coding: Coding, keep_settled: bool
) -> pl.DataFrame:
    rng, columns = np.random.default_rng(0), rows.columns
    rows = rows.join(cuts.drop("source_id"), on="subject_id", maintain_order="left")
    # The sample is alive at its cut, so an earlier death is one that the record of a discharge overrules.
    rows = rows.remove(pl.col("code").is_in(matching(codes, coding.death)), pl.col("time") <= pl.col("cut"))
    discharge_codes = matching(codes, coding.discharge)
    # These decide who is in which cohort. They are delayed, and a discharge gets another code, but they stay.
    framing = {*matching(codes, [*coding.admission, *(coding.icu_admission if keep_settled else ())]), *discharge_codes}
    others = pl.Series(sorted(set(codes) - framing - set(matching(codes, coding.birth))), dtype=pl.String)
    is_late, is_framing = (pl.col("time") > pl.col("cut")).fill_null(False), pl.col("code").is_in(list(framing))
    next_discharge = dict(zip(discharge_codes, [*discharge_codes[1:], *discharge_codes[:1]], strict=True))
    rows = rows.with_columns(
        code=pl.when(pl.col("time") >= pl.col("cut")).then(pl.col("code").replace(next_discharge)).otherwise("code")
    )

    late = rows.filter(is_late, ~is_framing).sample(fraction=0.8, seed=0)
    # The very first moment after the cut is where an off-by-one would show.
    planted = pl.concat([cuts] * PLANTED_PER_ADMISSION).with_columns(time=pl.col("cut") + timedelta(microseconds=1))
    invented = pl.concat([late.with_columns(pl.col("time") + DELAY), planted], how="diagonal")
    invented = invented.with_columns(
        code=others.gather(rng.integers(len(others), size=len(invented))),
        value=pl.Series(rng.lognormal(2, 2, len(invented)), dtype=pl.Float32),
        onset_time=pl.col("cut") - DELAY,
    )
    delayed = rows.filter(is_late, is_framing).with_columns(pl.col("time") + DELAY)
    return pl.concat(part.select(columns) for part in (rows.filter(~is_late), delayed, invented))
