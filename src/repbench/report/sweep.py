"""Every arm of an experiment on every outcome: the paper's Figures 2, 3 and 6."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from repbench.config.arms import Arm
from repbench.evaluation.schemas import FEW_CASES
from repbench.report.style import BAND, GREY, Look, looks
from repbench.sources.locate import SYNTHETIC


@dataclass(frozen=True)
class ExperimentView:
    """What a figure needs besides the table."""

    title: str
    data_name: str
    arms: Mapping[str, Arm]
    reference: str
    outcome_titles: Mapping[str, str]
    interval: str


@dataclass(frozen=True)
class Panel:
    title: str
    label: str
    chance: float
    lowest: float


PANELS = {
    "auroc": Panel("Binary outcomes", "AUROC", chance=0.5, lowest=0),
    "spearman": Panel("Regression outcomes", "Spearman correlation", chance=0, lowest=-1),
}
PAGE_WIDTH = 7.2
INCHES_PER_ARM, LEAST_INCHES_PER_OUTCOME = 0.044, 0.3
LEGEND_CHARACTERS, CAPTION_CHARACTERS = 118, 135


def sweep(metrics: pl.DataFrame, view: ExperimentView) -> Figure:
    shown = {metric: rows for metric in PANELS if len(rows := metrics.filter(metric=metric))}
    style = looks(view.arms)
    labels = [f"{arm} (reference)" if arm == view.reference else arm for arm in view.arms]
    columns = max(1, min(4, len(labels), LEGEND_CHARACTERS // (max(map(len, labels)) + 3)))
    outcomes = max(rows["outcome"].n_unique() for rows in shown.values())
    plot_height = outcomes * max(LEAST_INCHES_PER_OUTCOME, INCHES_PER_ARM * len(style))
    figure = Figure(
        figsize=(PAGE_WIDTH, plot_height + 1.35 + 0.14 * math.ceil(len(labels) / columns)), layout="constrained"
    )
    heights = [figure.get_figheight() - 0.4, 0.4]
    top, bottom = figure.subfigures(2, 1, height_ratios=heights, hspace=0, squeeze=False)[:, 0]

    source = "synthetic data" if view.data_name == SYNTHETIC else view.data_name
    top.suptitle(textwrap.fill(f"{view.title}: {source}", 85), fontsize=10, fontweight="bold")
    for axes, (metric, rows) in zip(top.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True):
        _draw_panel(axes, rows, PANELS[metric], style, view.outcome_titles)
    handles = [Line2D([], [], color=look.colour, marker=look.marker, ms=4, lw=0.8) for look in style.values()]
    top.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=7, labelspacing=0.3)
    caption = textwrap.fill(_caption(pl.concat(shown.values()), view), CAPTION_CHARACTERS)
    bottom.text(0.5, 0.5, caption, ha="center", va="center", fontsize=6.5, color=GREY)
    return figure


def _caption(rows: pl.DataFrame, view: ExperimentView) -> str:
    seed, *other_seeds = rows["seed"].unique(maintain_order=True)
    sentences = [f"Held-out scores for seed {seed}, with {view.interval}.", "The dashed line is chance."]
    if other_seeds:
        sentences.append("Ticks are the other seeds.")
    if len(rows.filter(pl.col("value").is_not_null(), pl.col("cases") < FEW_CASES)):
        sentences.append(f"Open markers rest on fewer than {FEW_CASES} cases, and their intervals can be too narrow.")
    if view.data_name == SYNTHETIC:
        sentences.append("The patients are simulated, so the scores say nothing about real ones.")
    return " ".join(sentences)


def _draw_panel(
    axes: Axes, rows: pl.DataFrame, panel: Panel, style: Mapping[str, Look], titles: Mapping[str, str]
) -> None:
    outcomes = rows["outcome"].unique(maintain_order=True).to_list()
    first_seed = rows["seed"][0]
    size = 3.0 if len(style) > 6 else 3.6
    rows = rows.with_columns(y=pl.col("outcome").cast(pl.Enum(outcomes)).to_physical())
    for turn, (arm, look) in enumerate(style.items()):
        shift = 0.86 * ((turn + 0.5) / len(style) - 0.5)
        scored = rows.filter(pl.col("value").is_not_null(), arm=arm).with_columns(pl.col("y") + shift)
        main, others = scored.filter(seed=first_seed), scored.filter(pl.col("seed") != first_seed)
        axes.plot(others["value"], others["y"], "|", color=look.colour, ms=size, mew=0.6)
        is_thin = pl.col("cases").fill_null(FEW_CASES) < FEW_CASES
        for points, fill, dashes in ((main.filter(~is_thin), look.colour, "-"), (main.filter(is_thin), "white", ":")):
            bounded = points.drop_nulls(["ci_low", "ci_high"])
            axes.hlines(bounded["y"], bounded["ci_low"], bounded["ci_high"], color=look.colour, lw=0.7, ls=dashes)
            axes.plot(points["value"], points["y"], look.marker, mec=look.colour, mfc=fill, ms=size, mew=0.5)

    for position, outcome in enumerate(outcomes):
        if position % 2 == 0:
            axes.axhspan(position - 0.5, position + 0.5, color=BAND, lw=0, zorder=0)
        own = rows.filter(outcome=outcome)
        if not own["value"].count():
            reason = textwrap.fill((own["note"][0] or "not computed").split("; ")[-1], 48)
            backing = {"facecolor": "white" if position % 2 else BAND, "linewidth": 0, "pad": 1}
            text = axes.text(0.5, position, reason, ha="center", va="center", fontsize=6, color=GREY, bbox=backing)
            text.set_transform(axes.get_yaxis_transform())

    reach = [panel.chance, *(x for name in ("value", "ci_low", "ci_high") for x in rows[name].drop_nulls())]
    low, high = (min(reach), max(reach)) if max(reach) > min(reach) else (panel.lowest, 1)
    axes.set_xlim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    axes.set_ylim(len(outcomes) - 0.5, -0.5)
    axes.axvline(panel.chance, color=GREY, lw=0.6, ls=(0, (3, 2)), zorder=1)
    axes.set_yticks(range(len(outcomes)), [textwrap.fill(titles.get(name, name), 16) for name in outcomes])
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#DDDDDD", lw=0.4)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set(title=panel.title, xlabel=panel.label)
