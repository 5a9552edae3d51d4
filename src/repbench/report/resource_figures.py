"""Mean scores against what was spent: compute in pretraining, and labels in probing."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from repbench.config.arms import Budget
from repbench.report.canvas import empty_page, page
from repbench.report.style import GREY, Look, looks
from repbench.report.view import METRIC_TITLES, View
from repbench.report.wording import counted

NO_MEAN = "no outcome has enough held-out cases and a score in every arm"


def compute_figure(table: pl.DataFrame, view: View) -> Figure:
    title, shown, style = f"{view.title}, score against compute", _by_metric(table), looks(view.arms)
    if not shown:
        return empty_page(view, title, NO_MEAN)
    caption = (
        f"Means over outcomes and seeds, with {view.interval}. FLOPs are those of one pretraining, counted from its "
        "matrix products. A line joins arms that differ only in their budget. No difference is tested here."
    )
    figure, body = page(view, title, 2.8, caption, style)
    alike: dict[object, list[str]] = {}
    for name, axes_of_arm in view.arms.items():
        alike.setdefault(axes_of_arm.model_copy(update={"budget": Budget()}), []).append(name)
    for axes, (metric, rows) in zip(body.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True):
        for names in alike.values():
            line = rows.filter(pl.col("arm").is_in(names)).sort("flops")
            axes.plot(line["flops"], line["value"], color=GREY, lw=0.6, zorder=1)
        for arm, look in style.items():
            _points(axes, rows.filter(arm=arm).with_columns(x="flops"), look)
        flops = rows["flops"].to_numpy()
        if flops.max() > 10 * flops.min():
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(numticks=5))
        else:
            axes.set_xlim(0, 1.06 * flops.max())
            axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _label(axes, metric, rows, "FLOPs")
    return figure


def probing_figure(table: pl.DataFrame, view: View) -> Figure:
    title, shown, style = f"{view.title}, probe settings", _by_metric(table), looks(view.arms)
    if not shown:
        return empty_page(view, title, NO_MEAN)
    main, shots = table["pooling"][0], sorted(table["shots"].drop_nulls().unique())
    poolings = table["pooling"].unique(maintain_order=True).to_list()
    panels = {
        "Pooling": (pl.col("shots").is_null(), pl.col("pooling"), poolings),
        "Training labels of each class": (
            pl.col("pooling") == main,
            pl.col("shots").cast(pl.String).fill_null("all"),
            [*map(str, shots), "all"],
        ),
    }
    panels = {name: panel for name, panel in panels.items() if len(panel[2]) > 1} or panels
    caption = f"Means over outcomes and seeds, with {view.interval}. No difference is tested."
    if shots:
        caption += (
            " A regression gets twice as many labels, and a class with fewer gives all that it has. Few-shot probes "
            "use the default penalty, and are averaged over several draws of their labels."
        )
    figure, body = page(view, title, 2.4 * len(panels), caption, style)
    grid = body.subplots(len(panels), len(shown), squeeze=False)
    for line, (name, (is_drawn, level, levels)) in zip(grid, panels.items(), strict=True):
        for axes, (metric, rows) in zip(line, shown.items(), strict=True):
            for turn, (arm, look) in enumerate(style.items()):
                x = level.cast(pl.Enum(levels)).to_physical() + 0.6 * ((turn + 0.5) / len(style) - 0.5)
                own = rows.filter(is_drawn, arm=arm).with_columns(x=x).sort("x")
                _points(axes, own, look, "" if name == "Pooling" else "-")
            axes.set_xticks(range(len(levels)), levels)
            _label(axes, metric, rows, name)
    return figure


def _by_metric(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    return {metric: rows for metric in METRIC_TITLES if len(rows := table.filter(metric=metric).drop_nulls("value"))}


def _points(axes: Axes, rows: pl.DataFrame, look: Look, line: str = "") -> None:
    bounded = rows.drop_nulls(["ci_low", "ci_high"])
    axes.vlines(bounded["x"], bounded["ci_low"], bounded["ci_high"], color=look.colour, lw=0.6)
    axes.plot(rows["x"], rows["value"], marker=look.marker, ls=line, color=look.colour, ms=4, lw=0.7)


def _label(axes: Axes, metric: str, rows: pl.DataFrame, along: str) -> None:
    name = METRIC_TITLES[metric].split()[0]
    axes.set(xlabel=along, title=f"Mean {name} over {counted(rows['outcomes'][0], 'outcome')}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y", color="#DDDDDD", lw=0.4)
