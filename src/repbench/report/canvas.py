"""The frame that all figures share: a page's width, a title that names the data, a legend and a caption."""

import math
import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from repbench.report.style import BAND, GREY, Look
from repbench.report.view import SIMULATED, View

PAGE_WIDTH = 7.2
TITLE_CHARACTERS, LEGEND_CHARACTERS, CAPTION_CHARACTERS = 80, 112, 140


def page(
    view: View, title: str, height: float, caption: str, legend: Mapping[str, Look] | None = None
) -> tuple[Figure, SubFigure]:
    """The figure, and the part of it to draw in, which is about `height` inches high."""
    labels = [f"{name} (reference)" if name == view.reference else name for name in legend or {}]
    columns = max(1, min(4, len(labels), LEGEND_CHARACTERS // (max(map(len, labels), default=0) + 5)))
    heading = [f"{title}: {view.source}"]
    if len(heading[0]) > TITLE_CHARACTERS:
        heading = [line for part in (f"{title}:", view.source) for line in textwrap.wrap(part, TITLE_CHARACTERS)]
    footer = textwrap.wrap(f"{caption} {SIMULATED}" if view.is_synthetic else caption, CAPTION_CHARACTERS)
    heights = [height + 0.1 + 0.2 * len(heading) + 0.14 * math.ceil(len(labels) / columns), 0.1 + 0.115 * len(footer)]
    figure = Figure(figsize=(PAGE_WIDTH, sum(heights)), layout="constrained")
    body, bottom = figure.subfigures(2, 1, height_ratios=heights, hspace=0, squeeze=False)[:, 0]
    body.suptitle("\n".join(heading), fontsize=10, fontweight="bold")
    if legend:
        handles = [Line2D([], [], color=look.colour, marker=look.marker, ms=4, lw=0.8) for look in legend.values()]
        spacing = {"labelspacing": 0.3, "columnspacing": 1.2}
        body.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=7, **spacing)
    bottom.text(0.5, 0.5, "\n".join(footer), ha="center", va="center", fontsize=6.5, color=GREY)
    return figure, body


def panels(body: SubFigure, count: int, columns: int) -> list[Axes]:
    """`count` panels, a row at a time."""
    grid = body.add_gridspec(math.ceil(count / columns), columns)
    return [body.add_subplot(grid[number]) for number in range(count)]


def banded_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Name the rows from the top down, and shade every other one."""
    for position in range(0, len(labels), 2):
        axes.axhspan(position - 0.5, position + 0.5, color=BAND, lw=0, zorder=0)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#DDDDDD", lw=0.4)
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)


def say_why_empty(axes: Axes, reason: str, width: int = 28) -> None:
    axes.text(0.5, 0.5, textwrap.fill(reason, width), ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def empty_page(view: View, title: str, reason: str) -> Figure:
    figure, body = page(view, title, 0.8, "There is nothing to draw.")
    say_why_empty(body.add_subplot(), reason, width=90)
    return figure
