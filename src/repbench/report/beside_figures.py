"""The figures of the studies beside the experiments: transfer, and notes with events."""

import polars as pl
from matplotlib.figure import Figure

from repbench.evaluation.terms import FROZEN, IS_OVERALL, REFITTED
from repbench.report.canvas import empty_page
from repbench.report.style import BLACK, BLUE, ORANGE, PALETTE, Look, looks
from repbench.report.sweep import scores_by_outcome, sweep_caption
from repbench.report.view import View
from repbench.studies.notes_with_events.features import FEATURES


def transfer_figure(table: pl.DataFrame, view: View) -> Figure:
    rows = table.filter(pl.col("value").count().over("outcome", "metric") > 0)
    if rows.is_empty():
        return empty_page(view, view.title, "no outcome has enough held-out cases at the second site")
    colours = [look.colour for look in looks(view.arms).values()]
    if len(set(colours)) < len(colours) <= len(PALETTE):
        colours = list(PALETTE[: len(colours)])
    style = {
        f"{arm}, {probes} probes": Look(colour, marker)
        for arm, colour in zip(view.arms, colours, strict=True)
        for probes, marker in ((FROZEN, "o"), (REFITTED, "D"))
    }
    rows = rows.with_columns(arm=pl.format("{}, {} probes", "arm", "probes"), seed=0, cases=None, case_patients=None)
    rows = rows.filter(~IS_OVERALL | pl.col("value").is_not_null()).with_columns(
        outcome=pl.when(IS_OVERALL).then(pl.format("Mean of {}", "outcomes")).otherwise("outcome")
    )
    caption = (
        f"Scores of the frozen models on the second site's held-out split, as means over seeds, with {view.interval}. "
        "A dashed line is chance. Outcomes with few cases there are left out, and from a mean also those with few at "
        "the first site, unless that leaves none. No difference is tested."
    )
    return scores_by_outcome(rows, view, style, caption)


def notes_with_events_figure(table: pl.DataFrame, view: View) -> Figure:
    style = dict(zip(FEATURES, (Look(BLUE, "o"), Look(ORANGE, "^"), Look(BLACK, "s")), strict=True))
    caption = f"Only admissions with a note by the cut. {sweep_caption(table, view)}"
    return scores_by_outcome(table, view, style, caption)
