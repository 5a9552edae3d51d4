"""`EXP_calibration`: observed against predicted risk, for each arm and binary outcome."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from repbench.evaluation.tables import build_table, columns
from repbench.io.schemas import by_outcome
from repbench.report.canvas import PAGE_WIDTH, Figure, empty_figure, new_figure, panels
from repbench.report.job_inputs import ArmFiles, read_predictions
from repbench.report.masking import in_bins, merged_bins
from repbench.report.style import GUIDE_LINE, arm_styles
from repbench.report.topic import Job, Plot, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import counted

COLUMNS = (
    columns(pl.String, "arm outcome")
    | columns(pl.Int64, "seed admissions")
    | columns(pl.Float64, "predicted observed")
    | columns(pl.String, "note")
)
RISK_GROUPS = 10


def compute_tables(predictions: ArmFiles, tasks: dict[str, str], min_count: int) -> Tables:
    return {"calibration": calibration_table(read_predictions(predictions), tasks, min_count)}


def calibration_table(
    predictions: Mapping[str, Mapping[int, pl.DataFrame]], tasks: Mapping[str, str], min_count: int
) -> pl.DataFrame:
    """Tenths of predicted risk, merged until each holds `min_count` patients with the outcome and as many without."""
    rows, binary = [], [name for name, task in tasks.items() if task == "binary"]
    for arm, by_seed in predictions.items():
        for seed, frame in by_seed.items():
            predictions_of = by_outcome(frame)
            for outcome in binary:
                key = {"arm": arm, "seed": seed, "outcome": outcome}
                rows += [key | point for point in _risk_groups(predictions_of[outcome], min_count)]
    return build_table(COLUMNS, rows)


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
        inside = in_bins(group, run)
        yield {"admissions": int(inside.sum()), "predicted": risks[inside].mean(), "observed": labels[inside].mean()}


def draw_calibration(table: pl.DataFrame, view: View) -> Figure:
    title, seed, styles = f"{view.title}, calibration", table["seed"][0], arm_styles(view.arms)
    points = table.filter(seed=seed).drop_nulls("observed")
    if points.is_empty():
        return empty_figure(view, title, f"no binary outcome has predictions and {view.min_count} held-out cases")
    outcomes = points["outcome"].unique(maintain_order=True)
    caption = f"Held-out samples for seed {seed}, in tenths of predicted risk. The dashed line is perfect."
    if view.min_count:
        caption += f" Tenths are merged until each point has {view.min_count} patients with the outcome, and without."
    if left_out := table["outcome"].n_unique() - len(outcomes):
        caption += f" Left out, with too few cases or no predictions: {counted(left_out, 'outcome')}."
    columns = 4 if len(outcomes) > 6 else 3
    figure, body = new_figure(view, title, PAGE_WIDTH / columns * math.ceil(len(outcomes) / columns), caption, styles)
    for number, (axes, outcome) in enumerate(zip(panels(body, len(outcomes), columns), outcomes, strict=True)):
        of_outcome = points.filter(outcome=outcome)
        for arm, style in styles.items():
            line = of_outcome.filter(arm=arm)
            axes.plot(line["predicted"], line["observed"], color=style.colour, marker=style.marker, ms=2.5, lw=0.6)
        top = 1.08 * max([*of_outcome["predicted"], *of_outcome["observed"]])
        axes.plot([0, top], [0, top], zorder=0, **GUIDE_LINE)
        axes.set(xlim=(0, top), ylim=(0, top), ylabel="" if number % columns else "Observed")
        axes.set_xlabel("Predicted" if number >= len(outcomes) - columns else "")
        axes.set_title(textwrap.fill(view.outcome(outcome), 26), fontsize=8)
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=7)
    return figure


TOPIC = Topic(
    title="The calibration figure of {experiment}",
    per_experiment=True,
    tables={"calibration": Table(COLUMNS)},
    job=Job(
        compute_tables,
        inputs=lambda scope: {"predictions": scope.arm_files("predictions.parquet")},
        params=lambda scope: {"tasks": scope.tasks, "min_count": scope.min_count},
        size="analysis",
    ),
    plot=Plot("calibration", draw_calibration, COLUMNS, values="observed"),
    skip_reason=lambda scope: None if "binary" in scope.tasks.values() else "it has no binary outcome",
)
