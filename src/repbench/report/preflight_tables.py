"""The preflight page's tables of what was left out: events, and arms that the data can't support."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

JOINING, HISTORIES = "joining the cohort", "building whole histories"
STAGE_OF_HISTORY = {"admission": JOINING, "patient": HISTORIES}
SKIPPED = dict.fromkeys(("experiment", "arm", "reason"), pl.String)


def events_table(
    read: Sequence[Mapping[str, Any]], joined: Sequence[pl.DataFrame], histories: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Count the events kept or left out in reading the source, in joining it to the cohort, and in any histories."""
    reading = pl.DataFrame(read).with_columns(stage="reading " + pl.col("source"))
    stages = [reading, pl.concat(joined).group_by("reason").sum().sort("reason").with_columns(stage=pl.lit(JOINING))]
    stages += [] if histories is None else [histories.with_columns(stage=pl.lit(HISTORIES))]
    return pl.concat(part.select("stage", "reason", "events", events_patients="patients") for part in stages)


def skipped_table(skipped: Sequence[Sequence[str]]) -> pl.DataFrame:
    return pl.DataFrame(skipped, schema=SKIPPED, orient="row")
