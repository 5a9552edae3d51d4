"""The figures of the paper's Appendix D."""

import math
import textwrap

import numpy as np
import polars as pl
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from repbench.report.canvas import banded_rows, empty_page, page, panels, say_why_empty
from repbench.report.style import BAND, BLACK, look_of_level
from repbench.report.topics.value_norms import NEAR_ZERO
from repbench.report.view import View
from repbench.tokens.bins import Z_LIMIT


def embeddings_figure(table: pl.DataFrame, view: View) -> Figure:
    groups = table.partition_by("arm", "code", maintain_order=True)
    columns, scale = (3 if len(groups) in (1, 2, 3, 5, 6, 9) else 4), ScalarMappable(Normalize(0, 1), "viridis")
    caption = (
        "The first two principal components of the bins' input embeddings, fitted anew in each panel, with the share "
        f"of variance that they explain. From {' and '.join(view.arms)}. Repeated values make breakpoints coincide, "
        "so a measurement may realize fewer bins than it is given."
    )
    figure, body = page(view, view.title, 0.5 + 2.05 * math.ceil(len(groups) / columns), caption)
    grid = panels(body, len(groups), columns)
    for axes, rows in zip(grid, groups, strict=True):
        first = rows.row(0, named=True)
        unnamed = "Fused bins" if view.arms[first["arm"]].fused else "Shared bins\nall measurements"
        name = f"{first['concept']}\n{textwrap.fill(first['code'], 30)}" if first["code"] else unnamed
        axes.set_title(name, fontsize=7.5)
        if first["note"]:
            say_why_empty(axes, first["note"])
            continue
        colours = scale.to_rgba((rows["bin"] / (first["nominal_bins"] - 1)).to_numpy())
        axes.scatter(rows["pc1"], rows["pc2"], c=colours, s=9, lw=0)
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(f"{len(rows)} of {first['nominal_bins']} bins; {first['variance_explained']:.0%}", fontsize=7)
    bar = body.colorbar(scale, ax=grid, location="bottom", shrink=0.4, aspect=35, pad=0.02)
    bar.set_ticks([0, 1], labels=["lowest bin", "highest bin"])
    return figure


def boundary_figure(table: pl.DataFrame, view: View) -> Figure:
    scored = table.drop_nulls("accuracy")
    if scored.is_empty():
        return empty_page(view, view.title, "; ".join(table["note"].unique(maintain_order=True)))
    names = {code: concept for code, concept in table.select("code", "concept").rows() if code in scored["code"]}
    style = {name: look_of_level(arm, "bins") for name, arm in view.arms.items()}
    caption = (
        "Leave-one-out accuracy of a logistic probe on the shared bins' embeddings. A bin is normal if its midpoint "
        "is in the reference range. A black tick is the accuracy of always guessing the commoner class. The probe is "
        "told the labels, so it shows that they can be decoded, not that pretraining found them."
    )
    figure, body = page(view, view.title, 0.6 + len(names) * max(0.4, 0.1 * len(style)), caption, style)
    axes = body.add_subplot()
    for turn, (arm, look) in enumerate(style.items()):
        own = scored.filter(arm=arm)
        y = np.array([list(names).index(code) for code in own["code"]]) + 0.84 * ((turn + 0.5) / len(style) - 0.5)
        axes.hlines(y, own["majority"], own["accuracy"], color=look.colour, lw=0.6)
        axes.plot(own["accuracy"], y, look.marker, color=look.colour, ms=4)
        axes.plot(own["majority"], y, "|", color=BLACK, ms=5, mew=0.7)
    banded_rows(axes, [f"{concept}\n{textwrap.fill(code, 40)}" for code, concept in names.items()])
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="Accuracy", xlim=(None, 1.01))
    return figure


def norms_figure(table: pl.DataFrame, view: View) -> Figure:
    groups, columns = table.partition_by("arm", "layer", maintain_order=True), table["layer"].n_unique()
    caption = (
        "The L2 norm of the hidden state after the first and the last layer, in held-out early timelines: the mean, "
        f"and the 10th to the 90th percentile. The ratio is the mean norm where |z| is under {NEAR_ZERO} (grey) to the "
        "mean elsewhere; under 1, values near the median are suppressed."
    )
    figure, body = page(view, view.title, 2.1 * math.ceil(len(groups) / columns), caption)
    for axes, rows in zip(panels(body, len(groups), columns), groups, strict=True):
        first = rows.row(0, named=True)
        ratio = "" if first["near_zero_ratio"] is None else f": ratio {first['near_zero_ratio']:.3f}"
        axes.set_title(f"{first['arm']}, layer {first['layer']}{ratio}")
        if first["note"]:
            say_why_empty(axes, first["note"])
            continue
        colour, middle = look_of_level(view.arms[first["arm"]], "encoder").colour, (rows["z_low"] + rows["z_high"]) / 2
        axes.axvspan(0, NEAR_ZERO, color=BAND, lw=0)
        axes.fill_between(middle, rows["p10"], rows["p90"], color=colour, alpha=0.25, lw=0)
        axes.plot(middle, rows["mean"], "o-", color=colour, ms=2.5, lw=1)
        axes.set(xlabel="|z|", ylabel="Norm", xlim=(0, Z_LIMIT), ylim=(0, None))
    return figure
