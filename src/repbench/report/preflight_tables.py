"""The preflight page's tables of what was left out: events, and arms that the data can't support."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

JOINING = "joining the cohort"
FATES = {"fate": pl.String, "events": pl.Int64}
SKIPPED = dict.fromkeys(("experiment", "arm", "reason"), pl.String)


def events_table(read: Sequence[Mapping[str, Any]], joined: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Count the events that were kept or left out: first in reading the source, then in joining it to the cohort."""
    reading = pl.DataFrame(read).select(stage="reading " + pl.col("source"), fate="fate", events="events")
    joining = pl.concat(joined).group_by("fate").sum().sort("fate")
    return pl.concat([reading, joining.select(pl.lit(JOINING).alias("stage"), "fate", "events")])


def skipped_table(skipped: Sequence[Sequence[str]]) -> pl.DataFrame:
    return pl.DataFrame(skipped, schema=SKIPPED, orient="row")
