"""The figures that each experiment gets."""

from collections.abc import Callable

import matplotlib
import polars as pl
from matplotlib.figure import Figure

from repbench.files import StrPath, whole
from repbench.report.style import RC
from repbench.report.sweep import ExperimentView, sweep

FIGURES: dict[str, Callable[[pl.DataFrame, ExperimentView], Figure]] = {"sweep": sweep}


def save_figure(kind: str, metrics: pl.DataFrame, view: ExperimentView, pdf: StrPath, png: StrPath) -> None:
    title = f"{view.title} ({view.data_name})"
    with matplotlib.rc_context(RC), whole(pdf) as partial_pdf, whole(png) as partial_png:
        figure = FIGURES[kind](metrics, view)
        # Without a date, the same results give the same file.
        figure.savefig(partial_pdf, metadata={"Title": title, "CreationDate": None})
        figure.savefig(partial_png, metadata={"Title": title}, dpi=200)
