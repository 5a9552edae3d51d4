"""The verdicts on an experiment's arms, and the tuning split's choice against the baselines."""

import textwrap
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from repbench.evaluation.terms import BETTER, EQUIVALENT, IS_OVERALL, UNDETERMINED, WORSE
from repbench.report.canvas import banded_rows, empty_page, page
from repbench.report.style import BASELINE_LOOKS, BLUE, GREY, SKY, VERMILION, Look
from repbench.report.view import View

VERDICT_COLOURS = {BETTER: BLUE, EQUIVALENT: SKY, UNDETERMINED: "#999999", WORSE: VERMILION}
NO_VERDICT = "no outcome has enough held-out cases and a score in both"


def verdicts_figure(table: pl.DataFrame, view: View) -> Figure:
    title, overall = f"{view.title}, verdicts", table.filter(IS_OVERALL)
    if not overall["delta"].count():
        return empty_page(view, title, NO_VERDICT)
    caption = (
        f"Left: the mean of AUROC and Spearman correlation over outcomes, less that of {view.reference}, with the "
        f"overall verdict. {_intervals(table, view)} Right: the verdicts on single outcomes that have enough cases."
    )
    legend = {verdict: Look(colour, "s") for verdict, colour in VERDICT_COLOURS.items()}
    figure, body = page(view, title, 0.8 + 0.24 * len(overall), caption, legend)
    deltas, tallies = body.subplots(1, 2, width_ratios=(2, 1))
    singles = table.filter(~IS_OVERALL).drop_nulls("delta")
    for y, row in enumerate(overall.to_dicts()):
        _draw(deltas, y, row, Look(VERDICT_COLOURS[row["verdict"]], "o"))
        left = 0
        for verdict, colour in VERDICT_COLOURS.items():
            count = len(singles.filter(arm=row["arm"], verdict=verdict))
            tallies.barh(y, count, 0.6, left, color=colour)
            left += count
    _frame(deltas, overall, overall["arm"].to_list())
    deltas.set(title="Overall", xlabel=f"Less {view.reference}")
    banded_rows(tallies, overall["verdict"].to_list())
    tallies.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    tallies.set(title="By outcome", xlabel="Outcomes")
    return figure


def baselines_figure(table: pl.DataFrame, view: View) -> Figure:
    title, table = f"{view.title}, against the baselines", table.drop_nulls("delta")
    if table.is_empty():
        return empty_page(view, title, NO_VERDICT)
    arm, outcomes = table["arm"][0], table["outcome"].unique(maintain_order=True).to_list()
    style = {name: BASELINE_LOOKS[name] for name in table["reference"].unique(maintain_order=True)}
    caption = (
        f"The held-out AUROC or Spearman correlation of {arm}, less each baseline's, on the outcomes with enough "
        f"cases. Left of the dashed line the baseline scored higher. {_intervals(table, view)}"
    )
    figure, body = page(view, title, 0.7 + 0.28 * len(outcomes), caption, style)
    axes = body.add_subplot()
    for row in table.to_dicts():
        shift = 0.8 * ((list(style).index(row["reference"]) + 0.5) / len(style) - 0.5)
        _draw(axes, outcomes.index(row["outcome"]) + shift, row, style[row["reference"]])
    _frame(axes, table, [textwrap.fill(view.outcome(name), 30) for name in outcomes])
    axes.set_xlabel(f"{arm} less the baseline")
    return figure


def _intervals(table: pl.DataFrame, view: View) -> str:
    text = f"Thick lines are {view.interval}"
    if not table["ci_low"].count():
        return f"{text}. With one seed, they can't allow for the luck of training, and there is no verdict."
    return (
        f"{text}. Only the thin ones decide a verdict: they allow for training seeds and the number of comparisons "
        "too, and may run off the page. The grey band is the margin."
    )


def _draw(axes: Axes, y: float, row: dict[str, Any], look: Look) -> None:
    for ends, width in (("ci", 0.5), ("patients", 1.6)):
        if row[f"{ends}_low"] is not None:
            axes.hlines(y, row[f"{ends}_low"], row[f"{ends}_high"], color=look.colour, lw=width)
    if row["delta"] is not None:
        axes.plot(row["delta"], y, look.marker, color=look.colour, ms=5)


def _frame(axes: Axes, rows: pl.DataFrame, labels: list[str]) -> None:
    """With few seeds an interval can be many times as long as any difference, so it doesn't set the scale alone."""
    margin = rows["margin"][0]

    def ends(*columns: str) -> tuple[float, float]:
        values = [-margin, margin, *(x for name in columns for x in rows[name].drop_nulls())]
        return min(values), max(values)

    (low, high), (lowest, highest) = ends("delta", "patients_low", "patients_high"), ends("ci_low", "ci_high")
    room = (high - low) or 1
    axes.set_xlim(
        max(min(low, lowest), low - room / 2) - room / 25, min(max(high, highest), high + room / 2) + room / 25
    )
    if rows["ci_low"].count():
        axes.axvspan(-margin, margin, color="#DDDDDD", lw=0, zorder=0.4)
    axes.axvline(0, color=GREY, lw=0.6, ls=(0, (3, 2)))
    banded_rows(axes, labels)
