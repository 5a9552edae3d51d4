"""Every kind of figure, each drawn from one table."""

from collections.abc import Callable

import matplotlib
import polars as pl
from matplotlib.figure import Figure

from repbench.io.files import StrPath, atomic_write
from repbench.report.beside_figures import notes_with_events_figure, transfer_figure
from repbench.report.comparison_figures import axes_figure, differences_figure
from repbench.report.curve_figures import calibration_figure, lengths_figure, loss_figure
from repbench.report.embedding_figures import boundary_figure, embeddings_figure, norms_figure
from repbench.report.resource_figures import compute_figure, probing_figure
from repbench.report.style import RC
from repbench.report.sweep import sweep
from repbench.report.verdict_figures import baselines_figure, verdicts_figure
from repbench.report.view import View

FIGURES: dict[str, Callable[[pl.DataFrame, View], Figure]] = {
    "sweep": sweep,
    "differences": differences_figure,
    "axes": axes_figure,
    "calibration": calibration_figure,
    "loss": loss_figure,
    "baselines": baselines_figure,
    "verdicts": verdicts_figure,
    "compute": compute_figure,
    "probing": probing_figure,
    "transfer": transfer_figure,
    "notes_with_events": notes_with_events_figure,
    "lengths_fusion": lengths_figure,
    "lengths_time": lengths_figure,
    "embeddings": embeddings_figure,
    "boundary_probe": boundary_figure,
    "value_norms": norms_figure,
}


def save_figure(kind: str, table: pl.DataFrame, view: View, pdf: StrPath, png: StrPath) -> None:
    save_drawing(lambda: FIGURES[kind](table, view), view, pdf, png)


def save_drawing(draw: Callable[[], Figure], view: View, pdf: StrPath, png: StrPath) -> None:
    title = f"{view.title} ({view.data_name})"
    with matplotlib.rc_context(RC), atomic_write(pdf) as partial_pdf, atomic_write(png) as partial_png:
        figure = draw()
        figure.savefig(partial_png, metadata={"Title": title}, dpi=200)
        # Laying out is most of the work, and once is enough.
        figure.set_layout_engine("none")
        # Without a date, the same results give the same file.
        figure.savefig(partial_pdf, metadata={"Title": title, "CreationDate": None})
