"""The tables that describe the data and the models."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

Records = Sequence[Mapping[str, Any]]

JOINING = "joining the cohort"
FATES = {"fate": pl.String, "events": pl.Int64}
LOSSES = ("tuning_loss", "tuning_token_loss", "unigram_loss")


def models_table(runs: Records, tokenizations: Mapping[str, str]) -> pl.DataFrame:
    """One row per arm, from its first seed. Other seeds differ only under a budget in tokens or FLOPs."""
    sizes = pl.DataFrame(runs).select("arm", "vocab_size", "parameters", "train_tokens", "train_tokens_left_out")
    return sizes.unique("arm", keep="first", maintain_order=True).with_columns(
        tokenization=pl.col("arm").replace_strict(dict(tokenizations))
    )


def training_table(runs: Records) -> pl.DataFrame:
    table = pl.DataFrame(runs, schema_overrides=dict.fromkeys(LOSSES, pl.Float64))
    return table.select("arm", "seed", "learning_rate", "steps", *LOSSES, "train_tokens", "flops")


def events_table(read: Records, joined: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """What became of every event: first in reading the source, then in joining it to the cohort."""
    reading = pl.DataFrame(read).select(stage="reading " + pl.col("source"), fate="fate", events="events")
    joining = pl.concat(joined).group_by("fate").sum().sort("fate")
    return pl.concat([reading, joining.select(pl.lit(JOINING).alias("stage"), "fate", "events")])


def skipped_table(skipped: Sequence[Sequence[str]]) -> pl.DataFrame:
    return pl.DataFrame(skipped, schema=dict.fromkeys(("experiment", "arm", "reason"), pl.String), orient="row")
