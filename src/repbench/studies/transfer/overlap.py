"""Find the admissions that two datasets share, whatever their ids, their zones and the names of their codes.

Two admissions are the same if they last equally long, begin a zone's offset apart, and hold the same events. Times
alone would not do: two large hospitals share hundreds of them by chance. Each admission is reduced to a MinHash
sketch of its events, and only admissions with an equal hash are compared, so time and memory grow linearly.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from repbench.cohort.events import BODY_SLOT
from repbench.errors import RepbenchError

# In minutes. Zones differ by quarter hours, from UTC-12 to UTC+14.
ZONE_STEP, MAX_SHIFT, DAY = 15, 26 * 60, 24 * 60
SKETCH_SIZE = 32
# An odd minute is one that is on no quarter hour, by the clock or since admission. Equal values at this many odd
# minutes are not chance, unless they are a small share of those compared.
ODD_MINUTES, ODD_SHARE = 4, 0.25
# Events on the hour or by date often agree by chance, so nearly all must, and there must be enough of them.
MIN_EVENTS, AGREEMENT = 10, 0.9
# Such events are matched in this many bands, since nearly any two admissions of one day share a single one.
BANDS = 4
# Admissions with fewer events count only together: this many, and this share of the smaller dataset.
MIN_SPARSE, SPARSE_SHARE = 3, 0.5
# A hash that more admissions of one period share tells none apart, and would make the pairs quadratic.
MAX_PER_HASH = 50
ADMISSIONS_PER_PART = 20_000
# Admissions a zone's offset apart begin in the same period, or in neighbouring ones.
PERIOD = pl.col("start") // MAX_SHIFT


@dataclass(frozen=True)
class Records:
    """One dataset's cohort. `shards` are its events, and are read once."""

    name: str
    admissions: pl.DataFrame
    codes: pl.DataFrame
    shards: Iterable[pl.DataFrame]


def refuse_shared_admissions(source: Records, target: Records) -> None:
    if shared := count_shared(source, target):
        raise RepbenchError(
            f"transfer_data: {shared:,} of the {len(target.admissions):,} admissions in the cohort of {target.name} "
            f"are also in {source.name}, which the arms train on: they have the same times and events. Give a dataset "
            "of other patients, or remove these patients from one of the two."
        )


def count_shared(source: Records, target: Records) -> int:
    """How many of the target's admissions are in the source."""
    sources, targets = _sketches(source), _sketches(target)
    equal, sizes = pl.col("equal"), ("size", "size_source")
    odd_minutes_agree = equal >= pl.max_horizontal(ODD_MINUTES, ODD_SHARE * pl.min_horizontal(sizes))
    nearly_all_agree = equal >= pl.max_horizontal(MIN_EVENTS, AGREEMENT * pl.max_horizontal(sizes))
    by_odd_minutes = _matching_pairs(sources, targets, "odd", "odd", odd_minutes_agree)
    by_all = _matching_pairs(sources, targets, "events", "bands", nearly_all_agree)
    # Admissions with few events must match in full. A length in whole days may come from dates, which proves nothing.
    digest = pl.concat_list(pl.struct("length", pl.col("events").list.sum().fill_null(0)).hash())
    timed = [rows.filter(pl.col("length") % DAY != 0).with_columns(digest=digest) for rows in (sources, targets)]
    enough = max(MIN_SPARSE, SPARSE_SHARE * min(len(sources), len(targets)))
    by_digest = _matching_pairs(timed[0], timed[1], "digest", "digest", pl.lit(True))
    by_digest = by_digest.filter(pl.n_unique("admission_id").over("shift") >= enough)
    proven = pl.concat([by_odd_minutes, by_all, by_digest]).unique()
    shared = set(proven["admission_id"])
    # Where most admissions with equal times are proven copies, so are the rest, which had too few events to tell.
    for shift, count in proven["shift"].value_counts().rows():
        same_times = targets.join(sources.with_columns(pl.col("start") + shift), on=["start", "length"], how="semi")
        if 2 * count > len(same_times):
            shared.update(same_times["admission_id"])
    return len(shared)


def _minute(microseconds: pl.Expr) -> pl.Expr:
    """A date's last second counts as midnight."""
    return (microseconds + 1_000_000) // 60_000_000


def _sketches(records: Records) -> pl.DataFrame:
    """Each admission's `start` and `length` in minutes, and the smallest hashes of its `events` and its `odd` ones."""
    admitted, discharged = (pl.col(name).dt.epoch("us") for name in ("admitted", "discharged"))
    stays = records.admissions.select(
        "admission_id", admitted, start=_minute(admitted), length=_minute(discharged) - _minute(admitted)
    )
    names = records.codes["code"].hash()
    sketches = pl.concat(_sketch(events, stays, names) for events in records.shards)
    return stays.join(sketches, on="admission_id", how="left")


def _sketch(events: pl.DataFrame, stays: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    # Two extracts name a measurement differently, so it is known by its value. Any other event has only its name.
    value, minute, hashed = pl.col("value"), pl.col("minute"), pl.col("hash")
    content = pl.when(value.is_null()).then(pl.lit(names).gather(pl.col("code"))).otherwise(value.hash())
    body = events.lazy().filter(slot=BODY_SLOT).with_columns(content=content)
    # One extract stamps a result when it was drawn, and another when it was stored.
    stamps = pl.concat([body, body.filter(pl.col("onset") != pl.col("offset")).with_columns(offset="onset")])
    hashes = (
        stamps.join(stays.lazy(), on="admission_id")
        .with_columns(minute=_minute(pl.col("admitted") + pl.col("offset")) - pl.col("start"))
        .select(
            "admission_id",
            "minute",
            hash=pl.struct("length", "minute", "content").hash(),
            is_odd=value.is_not_null() & (minute % ZONE_STEP != 0) & ((minute + pl.col("start")) % ZONE_STEP != 0),
        )
        .collect()
    )
    smallest = hashed.unique().sort().head(SKETCH_SIZE)
    # One for each minute, as a single panel can agree in several values by chance.
    odd = hashes.filter("is_odd").group_by("admission_id", "minute").agg(hashed.min())
    all_events = hashes.group_by("admission_id").agg(events=smallest)
    banded = all_events.explode("events").group_by("admission_id", band=pl.col("events") % BANDS).agg(pl.sum("events"))
    bands = banded.group_by("admission_id").agg(bands="events")
    odd = odd.group_by("admission_id").agg(odd=smallest)
    return all_events.join(bands, on="admission_id").join(odd, on="admission_id", how="left")


def _matching_pairs(
    sources: pl.DataFrame, targets: pl.DataFrame, sketch: str, keys: str, agree: pl.Expr
) -> pl.DataFrame:
    """The target's admissions that begin a zone's `shift` from one of the source, share one of its `keys`, and agree.

    `agree` may use the `size` of each sketch and how many of their hashes are `equal`.
    """
    shift, period, of_target, of_source = pl.col("shift"), pl.col("period"), pl.col(sketch), pl.col(f"{sketch}_source")
    parts, pairs = 1 + max(len(sources), len(targets)) // ADMISSIONS_PER_PART, []
    for part in range(parts):
        near = pl.concat(
            _hashes(targets.filter((PERIOD + step) % parts == part), keys).with_columns(period + step)
            for step in (-1, 0, 1)
        )
        candidates = (
            near.join(_hashes(sources.filter(PERIOD % parts == part), keys), on=["hash", "period"], suffix="_source")
            .select("admission_id", "admission_id_source", shift=pl.col("start") - pl.col("start_source"))
            .filter(shift.abs() <= MAX_SHIFT, shift % ZONE_STEP == 0)
            .unique()
        )
        overlaps = (
            candidates.join(targets.select("admission_id", sketch), on="admission_id")
            .join(sources.select(pl.col("admission_id", sketch).name.suffix("_source")), on="admission_id_source")
            .with_columns(
                size=of_target.list.len(),
                size_source=of_source.list.len(),
                equal=of_target.list.set_intersection(of_source).list.len(),
            )
        )
        pairs.append(overlaps.filter(agree).select("admission_id", "shift"))
    return pl.concat(pairs)


def _hashes(sketches: pl.DataFrame, keys: str) -> pl.DataFrame:
    rows = sketches.drop_nulls(keys).select("admission_id", "start", period=PERIOD, hash=keys).explode("hash")
    return rows.filter(pl.len().over("hash", "period") <= MAX_PER_HASH)
