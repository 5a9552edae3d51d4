"""Put a shard's events in order. Their codes are numbers that sort as the codes do."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def sorted_codes(numbers: pl.Series, codes: pl.Series) -> tuple[pl.Series, NDArray[np.uint32]]:
    """Those of the codes that the numbers stand for, and each number's place among them."""
    is_used, places = np.zeros(len(codes), bool), np.zeros(len(codes), np.uint32)
    is_used[given := numbers.to_numpy().astype(np.intp)] = True
    used = codes.filter(is_used)
    places[is_used] = used.arg_sort().arg_sort()
    return used.sort(), places.take(given)


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """As `sort(pl.all())`. One integer orders patient, time and code, and only its ties are compared in full."""
    events, moment = events.rechunk(), ["subject_id", "time"]
    # Most rows share their moment with the row before, which leaves few to rank.
    starts, lengths = runs(events.select(moment))
    ranks = events.select(moment)[starts].to_struct().rank("dense").cast(pl.Int64).to_numpy()
    keys = np.repeat(ranks << 32, lengths)
    keys |= events["code"].to_numpy()
    order = np.argsort(keys)
    keys = keys[order]
    as_next = np.append(keys[1:] == keys[:-1], False)
    tied = np.flatnonzero(as_next | np.roll(as_next, 1))
    rest = events.drop(*moment, "code")[order[tied]]
    order[tied] = order[tied][rest.select(pl.arg_sort_by(pl.lit(keys[tied]), *rest.columns)).to_series().to_numpy()]
    return events[order]


def runs(rows: pl.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal rows starts, and its length. Every row has a subject, so the first starts one."""
    is_new = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    starts = rows.select(is_new.arg_true()).to_series().to_numpy().astype(np.intp)
    return starts, np.diff(starts, append=len(rows))
