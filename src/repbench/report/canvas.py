"""The frame that all figures share: a page's width, a title that names the data, a legend and a caption."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from repbench.io.files import StrPath, atomic_write
from repbench.report.style import BAND, GREY, LIGHT_GREY, MATPLOTLIB_SETTINGS, Style
from repbench.report.view import METRIC_TITLES, SIMULATED, View

# Topics take these names from here for their annotations, so that importing a topic does not load matplotlib.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure
else:
    Axes = Figure = SubFigure = object

PAGE_WIDTH = 7.2  # Inches.
TITLE_CHARACTERS, LEGEND_CHARACTERS, CAPTION_CHARACTERS = 80, 112, 140


def new_figure(
    view: View, title: str, height: float, caption: str, legend: Mapping[str, Style] | None = None
) -> tuple[Figure, SubFigure]:
    """Return a framed figure, and the part of it to draw in, which is about `height` inches high."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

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
        handles = [Line2D([], [], color=style.colour, marker=style.marker, ms=4, lw=0.8) for style in legend.values()]
        spacing = {"labelspacing": 0.3, "columnspacing": 1.2}
        body.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=7, **spacing)
    bottom.text(0.5, 0.5, "\n".join(footer), ha="center", va="center", fontsize=6.5, color=GREY)
    return figure, body


def empty_figure(view: View, title: str, reason: str) -> Figure:
    """A figure that says why it has nothing to show."""
    figure, body = new_figure(view, title, 0.8, "There is nothing to draw.")
    say_why_empty(body.add_subplot(), reason, width=90)
    return figure


def say_why_empty(axes: Axes, reason: str, width: int = 28) -> None:
    axes.text(0.5, 0.5, textwrap.fill(reason, width), ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def panels(body: SubFigure, count: int, columns: int | None = None) -> list[Axes]:
    """Add `count` panels, row by row. By default they are all in one row."""
    columns = columns or count
    grid = body.add_gridspec(math.ceil(count / columns), columns)
    return [body.add_subplot(grid[number]) for number in range(count)]


def banded_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Label the rows from the top down, and shade every other one."""
    for position in range(0, len(labels), 2):
        axes.axhspan(position - 0.5, position + 0.5, color=BAND, lw=0, zorder=0)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color=LIGHT_GREY, lw=0.4)
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)


def draw_interval(
    axes: Axes, y: Any, value: Any, low: Any, high: Any, style: Style, lw: float, ms: float, filled: bool = True
) -> None:
    """Draw a marker on a horizontal line from `low` to `high`. Given sequences, it draws one for each of their rows."""
    axes.hlines(y, low, high, color=style.colour, lw=lw)
    axes.plot(value, y, style.marker, color=style.colour, mfc=style.colour if filled else "white", ms=ms)


def dodge(position: int, count: int, width: float) -> float:
    """The offset of one of `count` markers that share a row or a column."""
    return width * ((position + 0.5) / count - 0.5)


def rows_by_metric(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The rows with a value, for each headline metric that has any."""
    return {metric: rows for metric in METRIC_TITLES if len(rows := table.filter(metric=metric).drop_nulls("value"))}


def save_figure(
    draw: Callable[[pl.DataFrame, View], Figure], table: pl.DataFrame, view: View, pdf: StrPath, png: StrPath
) -> None:
    from matplotlib import rc_context

    title = f"{view.title} ({view.data_name})"
    with rc_context(MATPLOTLIB_SETTINGS), atomic_write(pdf) as partial_pdf, atomic_write(png) as partial_png:
        figure = draw(table, view)
        figure.savefig(partial_png, metadata={"Title": title}, dpi=200)
        # Laying out is most of the work, and once is enough.
        figure.set_layout_engine("none")
        # Without a date, the same results give the same file.
        figure.savefig(partial_pdf, metadata={"Title": title, "CreationDate": None})
