"""Arms against each other: along one axis at a time (the paper's Figures 4, 5 and 7), and against the reference."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from repbench.evaluation.terms import BETTER, DIFFERS, EQUIVALENT, ONE_SEED, WORSE
from repbench.io.schemas import IS_BASELINE
from repbench.report.canvas import banded_rows, empty_page, page
from repbench.report.contrasts import axis_title
from repbench.report.style import BLACK, GREY, Look, look_of_level, looks
from repbench.report.view import METRIC_TITLES, View
from repbench.report.wording import NOTHING, counted

ARMS_PER_BLOCK = 13


def axes_figure(table: pl.DataFrame, view: View) -> Figure:
    title, along_axes = f"{view.title}, one axis at a time", table.filter(pl.col("axis") != "arm")
    table = along_axes if len(along_axes) else table
    shown = {metric: rows for metric in METRIC_TITLES if len(rows := table.filter(metric=metric).drop_nulls("value"))}
    if not shown:
        return empty_page(view, title, table["note"][0])
    levels = next(iter(shown.values())).to_dicts()
    figure, body = page(view, title, 0.9 + 0.24 * len(levels), _axes_caption(table, view))
    grid = body.subplots(1, 2 * len(shown), squeeze=False)[0]
    for means, deltas, (metric, rows) in zip(grid[::2], grid[1::2], shown.items(), strict=True):
        for y, row in enumerate(rows.to_dicts()):
            look = _look(row, view)
            _interval(means, y, row["value"], row["ci_low"], row["ci_high"], look, filled=True)
            if row["delta"] is not None:
                ends = "delta" if row["verdict_low"] is None else "verdict"
                differs = row["verdict"] in (BETTER, WORSE)
                _interval(deltas, y, row["delta"], row[f"{ends}_low"], row[f"{ends}_high"], look, differs)
        deltas.axvline(0, color=GREY, lw=0.6, ls=(0, (3, 2)))
        name = METRIC_TITLES[metric].split()[0]
        means.set(title=f"Mean {name}", xlabel=f"over {counted(rows['outcomes'][0], 'outcome')}")
        deltas.set(title="Difference", xlabel="from the baseline")
        deltas.set_visible(len(levels) > 1)
    labels = [_level_label(row) for row in levels]
    for number, axes in enumerate(grid):
        banded_rows(axes, labels if number == 0 else [""] * len(labels))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.tick_params(axis="x", labelsize=7)
        for y in range(1, len(levels)):
            if levels[y]["axis"] != levels[y - 1]["axis"]:
                axes.axhline(y - 0.5, color=GREY, lw=0.6)
    return figure


def _axes_caption(table: pl.DataFrame, view: View) -> str:
    sentences = [
        f"Means over outcomes, seeds and the arms that are alike on the other axes, with {view.interval}.",
    ]
    if table["verdict_low"].count():
        sentences.append(f"Differences have {view.verdict_interval}. A filled one has the verdict better or worse.")
    elif table["delta"].count():
        sentences.append(f"There is no verdict: {ONE_SEED}.")
    thin = f"the cases of fewer than {view.min_cases} patients"
    if table["thin_outcomes"].sum():
        sentences.append(f"Some outcomes rest on {thin}, so the intervals can be too narrow.")
    else:
        sentences.append(f"No outcome in a mean rests on {thin}.")
    for row in table.drop_nulls("note").to_dicts():
        subject = METRIC_TITLES[row["metric"]] if row["value"] is None else axis_title(row["axis"])
        sentences.append(f"{subject}: {row['note']}.")
    return " ".join(dict.fromkeys(sentences))


def _level_label(row: dict[str, Any]) -> str:
    name = row["level"] if row["axis"] == "arm" else f"{axis_title(row['axis'])}: {row['level']}"
    return textwrap.fill(name + (" (baseline)" if row["level"] == row["baseline"] else ""), 34)


def _look(row: dict[str, Any], view: View) -> Look:
    if row["axis"] == "arm":
        return looks(view.arms)[row["level"]]
    return look_of_level(view.arms[row["arms"].split()[0]], row["axis"])


def _interval(axes: Axes, y: int, value: float, low: float, high: float, look: Look, filled: bool) -> None:
    axes.hlines(y, low, high, color=look.colour, lw=1)
    axes.plot(value, y, look.marker, mec=look.colour, mfc=look.colour if filled else "white", ms=4.5)


def differences_figure(table: pl.DataFrame, view: View) -> Figure:
    title, arms = f"{view.title}, against {view.reference}", [arm for arm in view.arms if arm != view.reference]
    table = table.filter(~IS_BASELINE)
    if not table["delta"].count():
        return empty_page(view, title, "no outcome has a score in both an arm and the reference")
    cells = table.group_by("arm", "outcome", maintain_order=True).agg(pl.mean("delta"), pl.first("verdict"))
    outcomes = table.sort("metric", maintain_order=True).unique("outcome", keep="first", maintain_order=True)
    per_block = math.ceil(len(arms) / math.ceil(len(arms) / ARMS_PER_BLOCK))
    blocks = [arms[start : start + per_block] for start in range(0, len(arms), per_block)]
    marks = (
        "Numbers are means over seeds. A shaded cell with * has the verdict better (purple) or worse (orange), and one "
        "with = the verdict equivalent."
        if table["seed"].n_unique() > 1
        else f"There is no verdict: {ONE_SEED}."
    )
    caption = (
        "The arm's held-out score less the reference's: AUROC for binary outcomes, then Spearman correlation. "
        f"{marks} \N{DAGGER} marks the cases of under {view.min_cases} patients."
    )
    slant = 0.25 + 0.04 * max(map(len, arms))
    figure, body = page(view, title, len(blocks) * (0.185 * len(outcomes) + slant), caption)
    for axes, block in zip(body.subplots(len(blocks), 1, squeeze=False)[:, 0], blocks, strict=True):
        _draw_block(axes, cells, block, outcomes, view)
    return figure


def _draw_block(axes: Axes, cells: pl.DataFrame, arms: Sequence[str], outcomes: pl.DataFrame, view: View) -> None:
    largest = max(cells.filter(DIFFERS)["delta"].abs(), default=1)
    row_of = {name: row for row, name in enumerate(outcomes["outcome"])}
    for arm, outcome, delta, verdict in cells.filter(pl.col("arm").is_in(arms)).rows():
        x, y, text = arms.index(arm), row_of[outcome], NOTHING if delta is None else f"{delta:+.3f}"
        colour = GREY
        if verdict == EQUIVALENT:
            text, colour = f"{text}=", BLACK
        elif verdict in (BETTER, WORSE):
            # The middle of the scale is too pale to see, and its ends are too dark to write on.
            shade = colormaps["PuOr"](0.5 + math.copysign(0.09 + 0.16 * abs(delta) / largest, delta))
            axes.add_patch(Rectangle((x - 0.48, y - 0.46), 0.96, 0.92, color=shade, lw=0))
            text, colour = f"{text}*", BLACK
        axes.text(x, y, text, ha="center", va="center", fontsize=6.5, color=colour, in_layout=False)
    labels = map(view.outcome, outcomes["outcome"])
    too_few_cases = outcomes.select(view.few_cases).to_series()
    banded_rows(
        axes, [f"{label} \N{DAGGER}" if thin else label for label, thin in zip(labels, too_few_cases, strict=True)]
    )
    if 0 < (binary := len(outcomes.filter(metric="auroc"))) < len(outcomes):
        axes.axhline(binary - 0.5, color=GREY, lw=0.8)
    axes.grid(False)
    axes.set_xlim(-0.5, len(arms) - 0.5)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if len(arms) > 4 else {}
    axes.set_xticks(range(len(arms)), arms, **slant)
    axes.tick_params(labelsize=7)
