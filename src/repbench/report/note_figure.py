"""One experiment on notes: each arm's five scores for each task, and below them its AUROC and AUPRC by outcome."""

import textwrap
from collections.abc import Mapping
from itertools import cycle, product

import polars as pl
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from repbench.evaluation.terms import BETTER, EQUIVALENT, WORSE
from repbench.io.schemas import MACRO
from repbench.report.canvas import banded_rows, page
from repbench.report.note_view import METRIC_NAMES, NotesView
from repbench.report.style import BLACK, BLUE, GREEN, GREY, MARKERS, ORANGE, PALETTE, PURPLE, Look
from repbench.report.sweep import Panel, draw_panel
from repbench.report.wording import NOTHING

LOOKS = {
    "htn": Look(BLUE, "o"),
    "bertlstm": Look(ORANGE, "s"),
    "han": Look(GREEN, "D"),
    "bigbird": Look(PURPLE, "^"),
    "tfidf": Look(BLACK, "v"),
}
MARKS = {BETTER: ">", WORSE: "<", EQUIVALENT: "="}
MOST_OUTCOMES = 30
INCHES_PER_ARM, INCHES_PER_MARK, MARGIN = 0.17, 0.05, 0.55


def note_figure(scores: pl.DataFrame, view: NotesView) -> Figure:
    style, tasks = _looks(view), {task: scores.filter(task=task) for task in view.task_titles}
    detailed = {task: _commonest(rows) for task, rows in tasks.items() if rows["outcome"].n_unique() > 1}
    per_outcome = max(0.28, INCHES_PER_MARK * len(style))
    heights = [MARGIN + 0.15 + INCHES_PER_ARM * len(style)] * len(tasks)
    heights += [MARGIN + 0.15 + per_outcome * rows["outcome"].n_unique() for rows in detailed.values()]
    figure, body = page(view, view.title, sum(heights), _caption(scores, view), style if detailed else None)
    blocks = iter(body.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0])
    for (task, rows), block in zip(tasks.items(), blocks, strict=False):
        is_mean = task in detailed
        block.suptitle(view.task_titles[task] + (", macro average" if is_mean else ""), fontsize=9)
        _draw_summary(block, rows.filter(outcome=MACRO) if is_mean else rows, style, view)
    for (task, rows), block in zip(detailed.items(), blocks, strict=False):
        is_cut = tasks[task]["outcome"].n_unique() - 1 > MOST_OUTCOMES
        shown = f"the {MOST_OUTCOMES} outcomes with most cases" if is_cut else "by outcome"
        block.suptitle(f"{view.task_titles[task]}, {shown}", fontsize=9)
        left, right = block.subplots(1, 2)
        draw_panel(left, rows.filter(metric="auroc"), Panel("", "AUROC", chance=0.5, lowest=0), style, view, 28)
        draw_panel(right, rows.filter(metric="auprc"), Panel("", "AUPRC", chance=None, lowest=0), style, view)
        right.tick_params(labelleft=False)
    return figure


def _looks(view: NotesView) -> dict[str, Look]:
    taken = [LOOKS[arm] for arm in view.note_arms if arm in LOOKS]
    spares = cycle(look for marker, colour in product(MARKERS, PALETTE) if (look := Look(colour, marker)) not in taken)
    return {arm: LOOKS.get(arm) or next(spares) for arm in view.note_arms}


def _commonest(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("outcome") != MACRO)
    ranked = rows.sort("cases", descending=True, nulls_last=True, maintain_order=True)["outcome"]
    return rows.filter(pl.col("outcome").is_in(ranked.unique(maintain_order=True).head(MOST_OUTCOMES).implode()))


def _caption(scores: pl.DataFrame, view: NotesView) -> str:
    sentences = [
        f"Held-out scores for seed {scores['seed'][0]}, with {view.interval}.",
        view.about_verdicts(scores, "Beside a task's AUROC, > marks better, < worse and = equivalent. "),
        "A dash is an undefined score.",
    ]
    if scores["seed"].n_unique() > 1:
        sentences.append("Ticks are the other seeds.")
    if (scores["cases"] < view.min_cases).any():
        sentences.append(f"Open markers rest on fewer than {view.min_cases} cases of some outcome.")
    return " ".join([*sentences, view.caveats])


def _draw_summary(block: SubFigure, rows: pl.DataFrame, style: Mapping[str, Look], view: NotesView) -> None:
    for axes, (metric, name) in zip(block.subplots(1, len(METRIC_NAMES)), METRIC_NAMES.items(), strict=True):
        for y, (arm, look) in enumerate(style.items()):
            main, *others = rows.filter(metric=metric, arm=arm).to_dicts()
            ticks = [row["value"] for row in others if row["value"] is not None]
            axes.plot(ticks, [y] * len(ticks), "|", color=look.colour, ms=5, mew=0.6)
            if main["value"] is None:
                axes.text(0.5, y, NOTHING, color=GREY, ha="center", va="center", transform=axes.get_yaxis_transform())
                continue
            if main["ci_low"] is not None:
                axes.hlines(y, main["ci_low"], main["ci_high"], color=look.colour, lw=1)
            fill = "white" if main["cases"] < view.min_cases else look.colour
            axes.plot(main["value"], y, look.marker, mec=look.colour, mfc=fill, ms=4)
            if main["verdict"] in MARKS:
                axes.text(1, y, MARKS[main["verdict"]], va="center", transform=axes.get_yaxis_transform())
        low, high = axes.get_xlim() if rows.filter(metric=metric)["value"].count() else (0, 1)
        axes.set_xlim(max(low, -0.05), min(high, 1.05))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.tick_params(axis="x", labelsize=7)
        axes.set_xlabel(name)
        banded_rows(axes, [textwrap.shorten(arm, 40) if metric == "auroc" else "" for arm in style])
