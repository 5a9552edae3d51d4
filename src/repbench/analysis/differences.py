"""Headline scores beside their paired tests, and what those tests allow one to say."""

from collections.abc import Sequence

import polars as pl

from repbench.analysis.schemas import schema_of
from repbench.evaluation.schemas import HEADLINE_OF_TASK, IS_BASELINE

IS_HEADLINE = pl.col("metric").is_in(list(HEADLINE_OF_TASK.values()))
HIGHER, LOWER, UNCLEAR, UNTESTED = "higher", "lower", "no clear difference", "not tested"


def differences_table(metrics: pl.DataFrame, comparisons: pl.DataFrame) -> pl.DataFrame:
    """Of one experiment. The comparisons' p-values are already adjusted."""
    keys = ["arm", "seed", "outcome", "metric"]
    tests = comparisons.select(*keys, "delta", "p_adjusted", delta_low="ci_low", delta_high="ci_high")
    joined = metrics.filter(IS_HEADLINE).join(tests, on=keys, how="left", maintain_order="left")
    return joined.select(list(schema_of("differences")))


def directions(tests: pl.DataFrame, keys: Sequence[str], confidence: float) -> pl.DataFrame:
    """The mean `delta` over seeds, and a `direction` that is higher or lower only if every seed's test says so."""
    clear = (pl.col("p_adjusted") < round(1 - confidence, 12)).fill_null(False)
    direction = (
        pl.when(pl.col("p_adjusted").is_null().all())
        .then(pl.lit(UNTESTED))
        .when((clear & (pl.col("delta") > 0)).all())
        .then(pl.lit(HIGHER))
        .when((clear & (pl.col("delta") < 0)).all())
        .then(pl.lit(LOWER))
        .otherwise(pl.lit(UNCLEAR))
    )
    return tests.group_by(keys, maintain_order=True).agg(pl.col("delta").mean(), direction=direction)


def best_arms(metrics: pl.DataFrame, comparisons: pl.DataFrame, metric: str, confidence: float) -> pl.DataFrame:
    """The paper's Tables 1 and 2. With several seeds, arms are ranked by their mean, which has no interval."""
    keys, value = ["experiment", "outcome", "arm"], pl.col("value")
    scores = (
        metrics.filter(~IS_BASELINE, metric=metric)
        .group_by(keys, maintain_order=True)
        .agg(
            pl.col("cases", "case_patients").first(),
            pl.when(pl.len() == 1).then(pl.col("ci_low", "ci_high").first()),
            value=pl.when(value.is_not_null().all()).then(value.mean()),
            lowest=value.min(),
            highest=value.max(),
            seeds=pl.len(),
        )
    )
    is_best = (value.round(12) == value.round(12).max()) | value.is_null().all()
    best = scores.filter(is_best.over("experiment", "outcome")).with_columns(
        tied=value.count().over("experiment", "outcome")
    )
    tests = directions(comparisons.filter(metric=metric), keys, confidence)
    order = scores.select("experiment", "outcome").unique(maintain_order=True)
    best = order.join(best.unique(order.columns, keep="first"), on=order.columns, maintain_order="left")
    best = best.join(tests, on=keys, how="left", maintain_order="left")
    references = comparisons.select("experiment", "reference").unique()
    best = best.join(references, on="experiment", how="left", maintain_order="left")
    against = pl.when(pl.col("arm") == pl.col("reference")).then(pl.lit("is the reference")).otherwise("direction")
    return best.with_columns(
        pl.when(value.is_not_null())
        .then(pl.struct("arm", against_reference=against.fill_null(UNTESTED)))
        .struct.unnest()
    ).select(list(schema_of("best_binary")))
