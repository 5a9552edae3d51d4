"""A made-up cohort with about as many codes as MIMIC-IV, and first days as sparse as those of its demo."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.stages import DATA, made_up_samples
from repbench.cohort.events import BODY_SLOT, DISCHARGE_SLOT, PREFIX, StoredShards, microseconds, static_code
from repbench.cohort.sample_events import SampleEvents
from repbench.config.patterns import UNKNOWN
from repbench.io.frames import write_frame

Array = NDArray[Any]

CODES, HOURS, ADMISSIONS_PER_SHARD = 12_000, 24, 10_000
# Outside an ICU and in one. The demo's first days have 56 and 338 codes, with 1.3 and 4.1 events of each.
DRAWS, EVENTS_PER_DRAW, ICU_SHARE = np.array([65, 560]), np.array([1.15, 2.5]), 0.2
# The chance of the nth commonest code is flat at first, and then falls as 1/n².
COMMON_CODES = np.array([120, 500])
TRAITS = 12
# No patient is described. The codes of these slots are numbered after the others.
STATIC_SLOTS = {name: slot for slot, name in enumerate(PREFIX)} | {"discharge_type": DISCHARGE_SLOT}
UNDESCRIBED = dict.fromkeys(STATIC_SLOTS, pl.lit(UNKNOWN)) | {"age": pl.lit(None, pl.Float32)}


@dataclass(frozen=True)
class SparseCohort:
    """Each code reflects one of an admission's hidden traits. So do the outcomes, of three traits each."""

    events: SampleEvents
    labels: pl.DataFrame
    tasks: Mapping[str, str]

    @classmethod
    def simulate(cls, folder: Path, admissions: int, tasks: Mapping[str, str]) -> Self:
        rng, ids = np.random.default_rng(0), np.arange(admissions)
        traits, shards = rng.standard_normal((admissions, TRAITS), np.float32), []
        events_of = partial(_events, rng, traits, rng.uniform(0.5, 3, CODES))
        for start in range(0, admissions, ADMISSIONS_PER_SHARD):
            shards.append(folder / f"events-{start}.parquet")
            own = ids[start : start + ADMISSIONS_PER_SHARD]
            write_frame(_with_static_slots(events_of(own), own), shards[-1], "events", DATA)
        samples = made_up_samples(rng, admissions).with_columns(
            **UNDESCRIBED,
            admitted=pl.col("prediction_time") - timedelta(hours=HOURS),
            shard=pl.col("admission_id") // ADMISSIONS_PER_SHARD,
        )
        labels = (
            pl.DataFrame({"sample_id": ids, "outcome": outcome, "value": _labels(rng, traits, task)})
            for outcome, task in tasks.items()
        )
        return cls(SampleEvents(samples, StoredShards(shards), _codes()), pl.concat(labels), tasks)


def _codes() -> pl.DataFrame:
    static = pl.DataFrame().select(**UNDESCRIBED).select(map(static_code, STATIC_SLOTS)).row(0)
    labs = pl.DataFrame({"code": [f"LAB//{n:05}" for n in range(CODES)], "role": "event", "family": "lab"})
    return pl.concat([labs, pl.DataFrame({"code": static, "role": "description"})], how="diagonal")


def _with_static_slots(events: pl.DataFrame, ids: Array) -> pl.DataFrame:
    """Each admission's events between its prefix and its discharge, as in a stored shard."""
    slots = pl.DataFrame(
        {
            "slot": pl.Series(list(STATIC_SLOTS.values()), dtype=pl.Int8),
            "offset": [0] * BODY_SLOT + [microseconds(HOURS)],
            "code": pl.Series(range(CODES, CODES + len(STATIC_SLOTS)), dtype=pl.Int32),
        }
    )
    static = pl.DataFrame({"admission_id": ids}).join(slots, how="cross")
    return pl.concat([events, static], how="diagonal").sort("admission_id", "slot", maintain_order=True)


def _events(rng: np.random.Generator, traits: Array, noise: Array, ids: Array) -> pl.DataFrame:
    """Even codes have values, which are their trait and their own `noise`. Odd ones are likelier where it is high."""
    in_icu = (rng.random(len(ids)) < ICU_SHARE).astype(np.int8)
    draws = rng.poisson(DRAWS[in_icu])
    admission, in_icu = ids.repeat(draws), in_icu.repeat(draws)
    common = COMMON_CODES[in_icu]
    quantile = rng.random(len(admission)) * CODES / (CODES + common)
    code = (common * quantile / (1 - quantile)).astype(np.int32)
    trait = traits[admission, code // 2 % TRAITS]
    happens = (code % 2 == 0) | (rng.logistic(size=len(code)) < trait + 2)
    repeats = rng.geometric(1 / EVENTS_PER_DRAW[in_icu]) * happens
    level = trait + noise[code] * rng.standard_normal(len(code))
    drawn = pl.DataFrame({"admission_id": admission, "code": code, "level": level})
    events = drawn[np.arange(len(drawn)).repeat(repeats)]
    value = (0.3 * (pl.col("level") + 0.5 * pl.Series(rng.standard_normal(len(events))))).exp().round(2)
    # Times rise within an admission, as in a stored shard.
    gaps = pl.lit(pl.Series(rng.standard_exponential(len(events))))
    events = events.sample(fraction=1, shuffle=True, seed=0).sort("admission_id", maintain_order=True)
    return events.with_columns(gap=gaps).select(
        "admission_id",
        slot=pl.lit(BODY_SLOT, pl.Int8),
        offset=(pl.col("gap").cum_sum() / pl.sum("gap") * HOURS * 60).over("admission_id").cast(pl.Int64)
        * microseconds(1 / 60),
        code="code",
        value=pl.when(pl.col("code") % 2 == 0).then(value).cast(pl.Float32),
    )


def _labels(rng: np.random.Generator, traits: Array, task: str) -> Array:
    """A tenth are cases, or the values are skewed as a lab's are."""
    first, second, third = traits[:, rng.choice(TRAITS, 3, replace=False)].T
    risk = 1.5 * first + np.abs(second) + np.maximum(first, 0) * third + 0.5 * rng.logistic(size=len(traits))
    return (risk > np.quantile(risk, 0.9)).astype(np.float64) if task == "binary" else np.exp(0.25 * risk)
