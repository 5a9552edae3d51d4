"""The preflight page's tables of what was left out: events, and arms that the data can't support."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

JOINING = "joining the cohort"
SKIPPED = dict.fromkeys(("experiment", "arm", "reason"), pl.String)


def events_table(read: Sequence[Mapping[str, Any]], joined: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Count the events that were kept or left out: first in reading the source, then in joining it to the cohort."""
    reading = pl.DataFrame(read).with_columns(stage="reading " + pl.col("source"))
    joining = pl.concat(joined).group_by("fate").sum().sort("fate").with_columns(stage=pl.lit(JOINING))
    return pl.concat(part.select("stage", "fate", "events", events_patients="patients") for part in (reading, joining))


def skipped_table(skipped: Sequence[Sequence[str]]) -> pl.DataFrame:
    return pl.DataFrame(skipped, schema=SKIPPED, orient="row")
