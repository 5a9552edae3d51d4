"""Calibration plots, loss curves, and the distributions of timeline lengths (the paper's Figures 10 and 11)."""

import math
import textwrap
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from repbench.report.canvas import empty_page, page, panels
from repbench.report.style import BLACK, GREY, Look, look_of_level, looks
from repbench.report.view import View
from repbench.report.wording import counted

TIMELINE_TITLES = {"full": "Full timelines", "early": "Up to the cut"}
PALE = "#A0A0A0"


def calibration_figure(table: pl.DataFrame, view: View) -> Figure:
    title, seed, style = f"{view.title}, calibration", table["seed"][0], looks(view.arms)
    points = table.filter(seed=seed).drop_nulls("observed")
    if points.is_empty():
        return empty_page(view, title, f"no binary outcome has predictions and {view.min_count} held-out cases")
    outcomes = points["outcome"].unique(maintain_order=True)
    caption = f"Held-out admissions for seed {seed}, in tenths of predicted risk. The dashed line is perfect."
    if view.min_count:
        caption += f" Tenths are merged until each point has {view.min_count} patients with the outcome, and without."
    if left_out := table["outcome"].n_unique() - len(outcomes):
        caption += f" Left out, with too few cases or no predictions: {counted(left_out, 'outcome')}."
    columns = 4 if len(outcomes) > 6 else 3
    figure, body = page(view, title, 7.2 / columns * math.ceil(len(outcomes) / columns), caption, style)
    for number, (axes, outcome) in enumerate(zip(panels(body, len(outcomes), columns), outcomes, strict=True)):
        own = points.filter(outcome=outcome)
        for arm, look in style.items():
            line = own.filter(arm=arm)
            axes.plot(line["predicted"], line["observed"], color=look.colour, marker=look.marker, ms=2.5, lw=0.6)
        top = 1.08 * max([*own["predicted"], *own["observed"]])
        axes.plot([0, top], [0, top], color=GREY, lw=0.6, ls=(0, (3, 2)), zorder=0)
        axes.set(xlim=(0, top), ylim=(0, top), ylabel="" if number % columns else "Observed")
        axes.set_xlabel("Predicted" if number >= len(outcomes) - columns else "")
        axes.set_title(textwrap.fill(view.outcome(outcome), 26), fontsize=8)
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=7)
    return figure


def loss_figure(table: pl.DataFrame, view: View) -> Figure:
    caption = (
        "One line for each arm and seed; each point averages a stretch of steps. Arms with different tokens or "
        "encoders solve different problems, so a lower loss does not mean a better representation."
    )
    style = looks(view.arms)
    figure, body = page(view, f"{view.title}, training loss", 3.4, caption, style)
    axes = body.add_subplot()
    for (arm, _), run in table.group_by("arm", "seed", maintain_order=True):
        marks: dict[str, Any] = {"marker": style[arm].marker, "ms": 3.5, "markevery": slice(None, None, -8)}
        axes.plot(run["tokens"], run["loss"], color=style[arm].colour, lw=0.8, **marks)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel="Tokens seen", ylabel="Loss", xlim=(0, None))
    axes.grid(color="#DDDDDD", lw=0.4)
    return figure


def lengths_figure(table: pl.DataFrame, view: View) -> Figure:
    if table.is_empty():
        return empty_page(view, view.title, f"the cohort has fewer than {view.min_count} patients")
    levels, context = dict(table.select("arm", "level").unique(maintain_order=True).rows()), table["context"][0]
    axis = "fused" if len({arm.fused for arm in view.arms.values()}) > 1 else "time"
    style = {
        arm: Look(colour, look_of_level(view.arms[arm], axis).marker)
        for arm, colour in zip(levels, (PALE, BLACK), strict=True)
    }
    caption = (
        f"Tokens per admission before any truncation, in all splits. The dashed line is the context of {context:,} "
        f"tokens. Bins are merged until each holds {counted(max(view.min_count, 1), 'patient')} or more, and a "
        "bar's area is its share."
    )
    legend = {f"{levels[arm]} ({arm})": look for arm, look in style.items()}
    figure, body = page(view, view.title, 4.2, caption, legend)
    for (bars, rising), (timeline, title) in zip(body.subplots(2, 2), TIMELINE_TITLES.items(), strict=True):
        for arm, look in style.items():
            own = table.filter(arm=arm, timeline=timeline)
            edges, shares = np.array([own["low"][0], *own["high"]]), own["admissions"] / own["admissions"].sum()
            bars.stairs(shares.to_numpy() / np.diff(np.log2(edges)), edges, color=look.colour, fill=look.colour == PALE)
            rising.plot(edges, [0, *shares.cum_sum()], color=look.colour, marker=look.marker, ms=2.5, lw=0.8)
        bars.set(title=title, ylabel="Density, per doubling")
        rising.set(title=f"{title}, cumulative", ylabel="Share this long or shorter")
        rising.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for axes in (bars, rising):
            _length_axis(axes, context)
    return figure


def _length_axis(axes: Axes, context: int) -> None:
    axes.axvline(context, color=GREY, lw=0.6, ls=(0, (3, 2)))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_locator(LogLocator(2, numticks=7))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.tick_params(labelsize=7)
    axes.set_xlabel("Tokens")
