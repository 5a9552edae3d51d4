"""Decide which admission each row belongs to."""

from datetime import timedelta

import polars as pl


def link(rows: pl.DataFrame, stays: pl.DataFrame, by_id: bool) -> pl.DataFrame:
    """Give the rows an `admission_id`: by their own id, or if the dataset has none, by the stay they fall in."""
    if not by_id:
        return link_by_time(rows, stays)
    key = ["subject_id", "source_id"]
    return rows.join(stays.select(*key, "admission_id").drop_nulls(), on=key, how="left", maintain_order="left")


def link_by_time(rows: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    timed = rows.with_row_index("row").sort("time", nulls_last=True)
    owners = _owners(stays).sort("since")
    linked = timed.join_asof(owners, left_on="time", right_on="since", by="subject_id", check_sortedness=False)
    return linked.sort("row").drop("row", "since")


def _owners(stays: pl.DataFrame) -> pl.DataFrame:
    """From each moment at which it can change, the latest stay that has begun and not ended."""
    stays = stays.select("subject_id", "admission_id", "admitted", "discharged")
    moments = pl.concat(
        [
            stays.select("subject_id", since="admitted"),
            stays.select("subject_id", since=pl.col("discharged") + timedelta(microseconds=1)),
        ]
    )
    moments = moments.drop_nulls().unique()
    # A stay without a discharge keeps its rows until the next one begins, so they reach no other stay.
    is_open = (pl.col("admitted") <= pl.col("since")) & (pl.col("discharged") >= pl.col("since")).fill_null(True)
    latest = (
        moments.join(stays, on="subject_id")
        .filter(is_open)
        .group_by("subject_id", "since")
        .agg(pl.col("admission_id").sort_by("admitted", "admission_id").last())
    )
    return moments.join(latest, on=["subject_id", "since"], how="left")
