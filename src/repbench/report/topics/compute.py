"""`EXP_compute`: each arm's mean score against the FLOPs of its pretraining."""

from pathlib import Path

import polars as pl

from repbench.config.arms import Budget
from repbench.evaluation.tables import columns
from repbench.io.frames import read_table
from repbench.report.canvas import Axes, Figure, empty_figure, new_figure, panels, rows_by_metric
from repbench.report.job_inputs import ArmFiles, read_trainings
from repbench.report.printing import Cells, PrintedTable, score_cells
from repbench.report.style import GREY, LIGHT_GREY, Style, arm_styles
from repbench.report.topic import Job, Plot, Section, Table, Tables, Topic
from repbench.report.topics.axes import COLUMNS as AXES_COLUMNS
from repbench.report.view import SHORT_METRIC_TITLES, View
from repbench.report.wording import NO_MEAN, counted, integer, number

COLUMNS = (
    columns(pl.String, "arm metric")
    | columns(pl.Int64, "parameters train_tokens outcomes")
    | columns(pl.Float64, "flops value ci_low ci_high")
)


def compute_tables(axis_means: Path, trainings: ArmFiles) -> Tables:
    """Join each arm's mean scores to what one of its trainings spent, on average over seeds."""
    runs = pl.DataFrame(read_trainings(trainings))
    spent = runs.group_by("arm").agg(pl.mean("parameters", "train_tokens", "flops"))
    means = read_table(axis_means, AXES_COLUMNS).filter(axis="arm").rename({"level": "arm"})
    joined = means.join(spent, on="arm", maintain_order="left")
    return {"compute": joined.select(*COLUMNS).cast(pl.Schema(COLUMNS))}


def print_compute(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Arm": table["arm"],
        "Parameters": map(integer, table["parameters"]),
        "Training tokens": map(integer, table["train_tokens"]),
        "TFLOP": (number(flops / 1e12, 3) for flops in table["flops"]),
        "Metric": map(SHORT_METRIC_TITLES.get, table["metric"]),
        "Outcomes": map(integer, table["outcomes"]),
        "Mean": score_cells(table),
    }
    caption = f"What one pretraining spent, and the mean score over outcomes and seeds, with {view.interval}."
    return PrintedTable.from_columns(f"{view.title}, score against compute", caption, cells, is_detail=True)


def draw_compute(table: pl.DataFrame, view: View) -> Figure:
    from matplotlib.ticker import EngFormatter, LogLocator

    title, shown, styles = f"{view.title}, score against compute", rows_by_metric(table), arm_styles(view.arms)
    if not shown:
        return empty_figure(view, title, NO_MEAN)
    caption = (
        f"Means over outcomes and seeds, with {view.interval}. FLOPs are those of one pretraining, counted from its "
        "matrix products. A line joins arms that differ only in their budget. No difference is tested here."
    )
    figure, body = new_figure(view, title, 2.8, caption, styles)
    alike: dict[object, list[str]] = {}
    for name, settings in view.arms.items():
        alike.setdefault(settings.model_copy(update={"budget": Budget()}), []).append(name)
    for axes, (metric, rows) in zip(panels(body, len(shown)), shown.items(), strict=True):
        for names in alike.values():
            line = rows.filter(pl.col("arm").is_in(names)).sort("flops")
            axes.plot(line["flops"], line["value"], color=GREY, lw=0.6, zorder=1)
        for arm, style in styles.items():
            draw_means(axes, rows.filter(arm=arm).with_columns(x="flops"), style)
        flops = rows["flops"].to_numpy()
        if flops.max() > 10 * flops.min():
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(numticks=5))
        else:
            axes.set_xlim(0, 1.06 * flops.max())
            axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        label_means(axes, metric, rows, "FLOPs")
    return figure


def draw_means(axes: Axes, rows: pl.DataFrame, style: Style, line: str = "") -> None:
    """Draw mean scores with their intervals, at the column `x`."""
    bounded = rows.drop_nulls(["ci_low", "ci_high"])
    axes.vlines(bounded["x"], bounded["ci_low"], bounded["ci_high"], color=style.colour, lw=0.6)
    axes.plot(rows["x"], rows["value"], marker=style.marker, ls=line, color=style.colour, ms=4, lw=0.7)


def label_means(axes: Axes, metric: str, rows: pl.DataFrame, x_label: str) -> None:
    axes.set(xlabel=x_label, title=f"Mean {SHORT_METRIC_TITLES[metric]} over {counted(rows['outcomes'][0], 'outcome')}")
    axes.minorticks_off()
    axes.grid(axis="y", color=LIGHT_GREY, lw=0.4)


TOPIC = Topic(
    title="The compute figure of {experiment}",
    per_experiment=True,
    tables={"compute": Table(COLUMNS, print_compute)},
    job=Job(
        compute_tables,
        inputs=lambda scope: {"axis_means": scope.table("axes"), "trainings": scope.arm_files("training.json")},
    ),
    plot=Plot("compute", draw_compute, COLUMNS, values="value"),
    section=Section("What does each arm score for its compute?"),
)
