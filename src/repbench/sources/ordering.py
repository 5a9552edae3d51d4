"""Put a shard's events in order, with numbers in place of their codes."""

import numpy as np
import polars as pl
import pyarrow as pa


def numbered(events: pa.Table) -> tuple[pl.DataFrame, pl.Series]:
    """The events with each code as its place among the sorted codes, and those codes."""
    encoded = events["code"].dictionary_encode().combine_chunks()
    codes, places = pl.Series(encoded.dictionary), pl.Series(encoded.indices)
    rows = pl.DataFrame(events.drop_columns("code")).with_columns(code=codes.arg_sort().arg_sort().gather(places))
    return rows.select(events.column_names), codes.sort()


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """As `sort(pl.all())`. One integer orders patient, time and code, and only its ties are compared in full."""
    events, moment = events.rechunk(), ["subject_id", "time"]
    # Most rows share their moment with the row before, which leaves few to rank.
    is_new = ~as_before(events.select(moment))
    ranks = events.select(pl.struct(moment).filter(is_new).rank("dense").cast(pl.Int64)).to_series().to_numpy()
    keys = (ranks << 32).take(np.cumsum(is_new.to_numpy(), dtype=np.int32) - 1) | events["code"].to_numpy()
    order = np.argsort(keys)
    keys = keys[order]
    as_next = np.append(keys[1:] == keys[:-1], False)
    tied = np.flatnonzero(as_next | np.roll(as_next, 1))
    rest = events.drop(*moment, "code")[order[tied]]
    order[tied] = order[tied][rest.select(pl.arg_sort_by(pl.lit(keys[tied]), *rest.columns)).to_series().to_numpy()]
    return events[order]


def as_before(rows: pl.DataFrame) -> pl.Series:
    """Whether each row equals the one above. Every row has a subject, so the first never does."""
    return rows.select(pl.all_horizontal(pl.all().eq_missing(pl.all().shift()))).to_series()
