"""The points of the calibration plots, of the loss curves, and of score against compute."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from repbench.io.schemas import by_outcome
from repbench.report.bin_merging import in_run, merged_bins
from repbench.report.schemas import schema_of
from repbench.report.table_files import table_of

RISK_GROUPS = 10
LOSS_POINTS = 50
LOSS_CURVE = {"tokens": pl.Int64, "loss": pl.Float64}
ByRun = Mapping[tuple[str, int], pl.DataFrame]


def calibration_table(predictions: ByRun, tasks: Mapping[str, str], min_count: int) -> pl.DataFrame:
    """Tenths of predicted risk, merged until each holds `min_count` patients with the outcome and as many without."""
    rows = []
    for (arm, seed), frame in predictions.items():
        predictions_of = by_outcome(frame)
        for outcome in (name for name, task in tasks.items() if task == "binary"):
            key = {"arm": arm, "seed": seed, "outcome": outcome}
            rows += [key | point for point in _risk_groups(predictions_of[outcome], min_count)]
    return table_of("calibration", rows)


def _risk_groups(rows: pl.DataFrame, min_count: int) -> Iterator[dict[str, Any]]:
    if rows.is_empty():
        yield {"note": "no predictions"}
        return
    labels, risks = rows["label"].to_numpy(), rows["prediction"].to_numpy()
    group = np.searchsorted(np.quantile(risks, np.arange(1, RISK_GROUPS) / RISK_GROUPS), risks)
    runs = merged_bins(group, rows["subject_id"].to_numpy(), min_count, labels == 1, labels == 0)
    if not runs:
        yield {"note": f"fewer than {min_count} held-out cases"}
    for run in runs:
        own = in_run(group, run)
        yield {"admissions": int(own.sum()), "predicted": risks[own].mean(), "observed": labels[own].mean()}


def loss_table(curves: ByRun) -> pl.DataFrame:
    """Each point is the mean loss of a stretch of training, at the tokens seen by its end."""
    stretch = pl.int_range(pl.len()) * LOSS_POINTS // pl.len()
    rows = [
        {"arm": arm, "seed": seed, "tokens": tokens, "loss": loss}
        for (arm, seed), curve in curves.items()
        for _, tokens, loss in curve.group_by(stretch=stretch, maintain_order=True)
        .agg(pl.col("tokens").last(), pl.col("loss").mean())
        .rows()
    ]
    return table_of("loss", rows)


def compute_table(axes: pl.DataFrame, trainings: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Each arm's mean scores, beside what one of its trainings spent on average."""
    sizes = pl.DataFrame(trainings).group_by("arm").agg(pl.mean("parameters", "train_tokens", "flops"))
    means = axes.filter(axis="arm").rename({"level": "arm"}).join(sizes, on="arm", maintain_order="left")
    return means.select(pl.col(name).cast(dtype) for name, dtype in schema_of("compute").items())
