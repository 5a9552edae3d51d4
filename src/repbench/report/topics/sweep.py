"""`EXP_sweep`: every arm of an experiment on every outcome. The paper's Figures 2, 3 and 6."""

import textwrap
from collections.abc import Mapping

import numpy as np
import polars as pl

from repbench.evaluation.tables import IS_HEADLINE
from repbench.io.schemas import IS_BASELINE, METRICS
from repbench.report.canvas import Axes, Figure, banded_rows, dodge, new_figure, panels
from repbench.report.masking import masked_note
from repbench.report.style import BAND, GREY, GUIDE_LINE, Style, arm_styles
from repbench.report.topic import Plot, Topic
from repbench.report.view import METRIC_TITLES, View

PANEL_TITLES = {"auroc": "Binary outcomes", "spearman": "Regression outcomes"}
CHANCE = {"auroc": 0.5, "spearman": 0}
INCHES_PER_ARM, MIN_INCHES_PER_OUTCOME = 0.044, 0.3


def draw_sweep(metrics: pl.DataFrame, view: View) -> Figure:
    rows = metrics.filter(~IS_BASELINE, IS_HEADLINE)
    return scores_by_outcome(rows, view, arm_styles(view.arms), sweep_caption(rows, view))


def scores_by_outcome(metrics: pl.DataFrame, view: View, styles: Mapping[str, Style], caption: str) -> Figure:
    """A figure with a panel for each headline metric, a row for each outcome and a marker for each arm."""
    shown = {metric: rows for metric in PANEL_TITLES if len(rows := metrics.filter(metric=metric))}
    outcomes = max(rows["outcome"].n_unique() for rows in shown.values())
    height = 0.6 + outcomes * max(MIN_INCHES_PER_OUTCOME, INCHES_PER_ARM * len(styles))
    figure, body = new_figure(view, view.title, height, caption, styles)
    for axes, (metric, rows) in zip(panels(body, len(shown)), shown.items(), strict=True):
        draw_panel(axes, rows, metric, styles, view)
        axes.set(title=PANEL_TITLES[metric], xlabel=METRIC_TITLES[metric])
    return figure


def sweep_caption(rows: pl.DataFrame, view: View) -> str:
    seed, *other_seeds = rows["seed"].unique(maintain_order=True)
    sentences = [f"Held-out scores for seed {seed}, with {view.interval}.", "A dashed line is chance."]
    if other_seeds:
        sentences.append("Ticks are the other seeds.")
    if len(rows.filter(pl.col("value").is_not_null(), view.few_cases)):
        sentences.append(
            f"Open markers rest on the cases of fewer than {view.min_cases} patients, "
            "and their intervals can be too narrow."
        )
    return " ".join(sentences)


def draw_panel(
    axes: Axes, rows: pl.DataFrame, metric: str, styles: Mapping[str, Style], view: View, label_width: int = 16
) -> None:
    """Draw one metric: the first seed as a marker with its interval, and the other seeds as ticks."""
    outcomes = rows["outcome"].unique(maintain_order=True).to_list()
    first_seed = rows["seed"][0]
    size = 3.0 if len(styles) > 6 else 3.6
    rows = rows.with_columns(y=pl.col("outcome").cast(pl.Enum(outcomes)).to_physical())
    for position, (arm, style) in enumerate(styles.items()):
        shift = dodge(position, len(styles), 0.86)
        scored = rows.filter(pl.col("value").is_not_null(), arm=arm).with_columns(pl.col("y") + shift)
        main, others = scored.filter(seed=first_seed), scored.filter(pl.col("seed") != first_seed)
        axes.plot(others["value"], others["y"], "|", color=style.colour, ms=size, mew=0.6)
        for points, fill, dashes in (
            (main.filter(~view.few_cases), style.colour, "-"),
            (main.filter(view.few_cases), "white", ":"),
        ):
            bounded = points.drop_nulls(["ci_low", "ci_high"])
            axes.hlines(bounded["y"], bounded["ci_low"], bounded["ci_high"], color=style.colour, lw=0.7, ls=dashes)
            axes.plot(points["value"], points["y"], style.marker, mec=style.colour, mfc=fill, ms=size, mew=0.5)

    for position, outcome in enumerate(outcomes):
        of_outcome = rows.filter(outcome=outcome)
        if not of_outcome["value"].count():
            note = masked_note(of_outcome["note"][0], view.min_count) or "not computed"
            reason = textwrap.fill(note.split("; ")[-1], 48)
            backing = {"facecolor": "white" if position % 2 else BAND, "linewidth": 0, "pad": 1}
            text = axes.text(0.5, position, reason, ha="center", va="center", fontsize=6, color=GREY, bbox=backing)
            text.set_transform(axes.get_yaxis_transform())

    lowest = -1 if metric == "spearman" else 0
    extent = [x for name in ("value", "ci_low", "ci_high") for x in rows[name].drop_nulls()] or [lowest]
    # Where every score is far above chance, the room is better spent on telling the arms apart.
    if (chance := CHANCE.get(metric)) is not None:
        axes.axvline(chance, zorder=1, **GUIDE_LINE)
        if rows["value"].count() and (min(extent) - chance < 0.3 * np.ptp(extent) or not np.ptp(extent)):
            extent.append(chance)
    low, high = (min(extent), max(extent)) if max(extent) > min(extent) else (lowest, 1)
    axes.set_xlim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    banded_rows(axes, [textwrap.fill(view.outcome(name), label_width) for name in outcomes])


TOPIC = Topic(
    title="The sweep figure of {experiment}",
    per_experiment=True,
    plot=Plot("sweep", draw_sweep, METRICS, sources=lambda scope: scope.evaluation_files("metrics.csv")),
)
