"""Headline scores beside their paired tests and their verdicts."""

import polars as pl

from repbench.io.schemas import HEADLINE_OF_TASK, IS_BASELINE
from repbench.report.schemas import schema_of

IS_HEADLINE = pl.col("metric").is_in(list(HEADLINE_OF_TASK.values()))
UNTESTED = "not tested"


def differences_table(metrics: pl.DataFrame, comparisons: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Of one experiment. The comparisons' p-values are already adjusted. All seeds of an arm share its verdict."""
    keys = ["arm", "seed", "outcome", "metric"]
    tests = comparisons.select(*keys, "delta", "p_adjusted", delta_low="ci_low", delta_high="ci_high")
    joined = metrics.filter(IS_HEADLINE).join(tests, on=keys, how="left", maintain_order="left")
    judged = verdicts.select("arm", "outcome", "verdict")
    joined = joined.join(judged, on=["arm", "outcome"], how="left", maintain_order="left")
    return joined.select(list(schema_of("differences")))


def best_arms(metrics: pl.DataFrame, verdicts: pl.DataFrame, metric: str) -> pl.DataFrame:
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
    tests = verdicts.select(*keys, "verdict")
    order = scores.select("experiment", "outcome").unique(maintain_order=True)
    best = order.join(best.unique(order.columns, keep="first"), on=order.columns, maintain_order="left")
    best = best.join(tests, on=keys, how="left", maintain_order="left")
    references = verdicts.select("experiment", "reference").unique()
    best = best.join(references, on="experiment", how="left", maintain_order="left")
    against = pl.when(pl.col("arm") == pl.col("reference")).then(pl.lit("is the reference")).otherwise("verdict")
    return best.with_columns(
        pl.when(value.is_not_null())
        .then(pl.struct("arm", against_reference=against.fill_null(UNTESTED)))
        .struct.unnest()
    ).select(list(schema_of("best_binary")))
