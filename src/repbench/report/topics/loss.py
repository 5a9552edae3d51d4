"""`EXP_loss`: the training loss of each arm and seed, against the tokens seen."""

from typing import Any

import polars as pl

from repbench.evaluation.tables import build_table, columns
from repbench.io.frames import read_table
from repbench.report.canvas import Figure, new_figure
from repbench.report.job_inputs import ArmFiles
from repbench.report.style import LIGHT_GREY, arm_styles
from repbench.report.topic import Job, Plot, Table, Tables, Topic
from repbench.report.view import View

COLUMNS = columns(pl.String, "arm") | columns(pl.Int64, "seed tokens") | columns(pl.Float64, "loss")
POINTS_PER_CURVE = 50


def compute_tables(curves: ArmFiles) -> Tables:
    rows = [
        {"arm": arm, "seed": seed, **point}
        for arm, paths in curves.items()
        for seed, path in paths.items()
        for point in smoothed(read_table(path, columns(pl.Int64, "tokens") | columns(pl.Float64, "loss"))).to_dicts()
    ]
    return {"loss": build_table(COLUMNS, rows)}


def smoothed(curve: pl.DataFrame) -> pl.DataFrame:
    """The mean loss of each stretch of steps, at the tokens seen by its end."""
    stretches = curve.group_by(stretch=pl.int_range(pl.len()) * POINTS_PER_CURVE // pl.len(), maintain_order=True)
    return stretches.agg(pl.col("tokens").last(), pl.col("loss").mean()).drop("stretch")


def draw_loss(table: pl.DataFrame, view: View) -> Figure:
    from matplotlib.ticker import EngFormatter

    caption = (
        "One line for each arm and seed; each point averages a stretch of steps. Arms with different tokens or "
        "encoders solve different problems, so a lower loss does not mean a better representation."
    )
    styles = arm_styles(view.arms)
    figure, body = new_figure(view, f"{view.title}, training loss", 3.4, caption, styles)
    axes = body.add_subplot()
    for (arm, _), run in table.group_by("arm", "seed", maintain_order=True):
        marks: dict[str, Any] = {"marker": styles[arm].marker, "ms": 3.5, "markevery": slice(None, None, -8)}
        axes.plot(run["tokens"], run["loss"], color=styles[arm].colour, lw=0.8, **marks)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel="Tokens seen", ylabel="Loss", xlim=(0, None))
    axes.grid(color=LIGHT_GREY, lw=0.4)
    return figure


TOPIC = Topic(
    title="The loss figure of {experiment}",
    per_experiment=True,
    tables={"loss": Table(COLUMNS)},
    job=Job(compute_tables, inputs=lambda scope: {"curves": scope.arm_files("loss.csv")}),
    plot=Plot("loss", draw_loss, COLUMNS),
)
