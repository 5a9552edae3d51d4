"""Every arm of an experiment on every outcome: the paper's Figures 2, 3 and 6."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repbench.io.schemas import IS_BASELINE
from repbench.report.canvas import banded_rows, page
from repbench.report.masking import masked_note
from repbench.report.style import BAND, GREY, Look, looks
from repbench.report.topics.differences import IS_HEADLINE
from repbench.report.view import View


@dataclass(frozen=True)
class Panel:
    title: str
    label: str
    chance: float | None
    lowest: float


PANELS = {
    "auroc": Panel("Binary outcomes", "AUROC", chance=0.5, lowest=0),
    "spearman": Panel("Regression outcomes", "Spearman correlation", chance=0, lowest=-1),
}
INCHES_PER_ARM, LEAST_INCHES_PER_OUTCOME = 0.044, 0.3


def sweep(metrics: pl.DataFrame, view: View) -> Figure:
    rows = metrics.filter(~IS_BASELINE, IS_HEADLINE)
    return scores_by_outcome(rows, view, looks(view.arms), sweep_caption(rows, view))


def scores_by_outcome(metrics: pl.DataFrame, view: View, style: Mapping[str, Look], caption: str) -> Figure:
    shown = {metric: rows for metric in PANELS if len(rows := metrics.filter(metric=metric))}
    outcomes = max(rows["outcome"].n_unique() for rows in shown.values())
    height = 0.6 + outcomes * max(LEAST_INCHES_PER_OUTCOME, INCHES_PER_ARM * len(style))
    figure, body = page(view, view.title, height, caption, style)
    for axes, (metric, rows) in zip(body.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True):
        draw_panel(axes, rows, PANELS[metric], style, view)
    return figure


def sweep_caption(rows: pl.DataFrame, view: View) -> str:
    seed, *other_seeds = rows["seed"].unique(maintain_order=True)
    sentences = [f"Held-out scores for seed {seed}, with {view.interval}.", "A dashed line is chance."]
    if other_seeds:
        sentences.append("Ticks are the other seeds.")
    if len(rows.filter(pl.col("value").is_not_null(), view.few_cases)):
        few = view.min_cases
        sentences.append(
            f"Open markers rest on the cases of fewer than {few} patients, and their intervals can be too narrow."
        )
    return " ".join(sentences)


def draw_panel(
    axes: Axes, rows: pl.DataFrame, panel: Panel, style: Mapping[str, Look], view: View, label_width: int = 16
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
        too_few_cases = view.few_cases
        for points, fill, dashes in (
            (main.filter(~too_few_cases), look.colour, "-"),
            (main.filter(too_few_cases), "white", ":"),
        ):
            bounded = points.drop_nulls(["ci_low", "ci_high"])
            axes.hlines(bounded["y"], bounded["ci_low"], bounded["ci_high"], color=look.colour, lw=0.7, ls=dashes)
            axes.plot(points["value"], points["y"], look.marker, mec=look.colour, mfc=fill, ms=size, mew=0.5)

    for position, outcome in enumerate(outcomes):
        own = rows.filter(outcome=outcome)
        if not own["value"].count():
            reason = textwrap.fill((masked_note(own["note"][0], view.min_count) or "not computed").split("; ")[-1], 48)
            backing = {"facecolor": "white" if position % 2 else BAND, "linewidth": 0, "pad": 1}
            text = axes.text(0.5, position, reason, ha="center", va="center", fontsize=6, color=GREY, bbox=backing)
            text.set_transform(axes.get_yaxis_transform())

    reach = [x for name in ("value", "ci_low", "ci_high") for x in rows[name].drop_nulls()] or [panel.lowest]
    # Where every score is far above chance, the room is better spent on telling the arms apart.
    if panel.chance is not None:
        axes.axvline(panel.chance, color=GREY, lw=0.6, ls=(0, (3, 2)), zorder=1)
        if rows["value"].count() and (min(reach) - panel.chance < 0.3 * np.ptp(reach) or not np.ptp(reach)):
            reach.append(panel.chance)
    low, high = (min(reach), max(reach)) if max(reach) > min(reach) else (panel.lowest, 1)
    axes.set_xlim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    banded_rows(axes, [textwrap.fill(view.outcome(name), label_width) for name in outcomes])
    axes.set(title=panel.title, xlabel=panel.label)
