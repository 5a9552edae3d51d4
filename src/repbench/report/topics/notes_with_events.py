"""`notes_with_events`: probes of the events, the notes and both. `studies.notes_with_events` computes the tables."""

from collections.abc import Iterator

import polars as pl

from repbench.evaluation.tables import DIFFERENCES, VERDICTS, columns
from repbench.report.canvas import Figure
from repbench.report.masking import Count
from repbench.report.printing import Cells, PrintedTable
from repbench.report.style import BLACK, BLUE, ORANGE, Style
from repbench.report.topic import Plot, Table, Topic
from repbench.report.topics.differences import print_scores
from repbench.report.topics.sweep import scores_by_outcome, sweep_caption
from repbench.report.topics.verdicts import print_verdicts, verdict_findings
from repbench.report.view import View
from repbench.studies.notes_with_events.features import EVENTS, FEATURES

COUNT_COLUMNS = columns(pl.String, "unit reason") | columns(pl.Int64, "count patients")


def print_counts(table: pl.DataFrame, view: View) -> PrintedTable:
    # A count whose patients are not known may be one patient's.
    counts = [Count(n, view.min_count, patients=patients or 1) for n, patients in table["count", "patients"].rows()]
    # The cohort's size is printed elsewhere, so one small count of admissions would follow from the others.
    admissions = [count for count, unit in zip(counts, table["unit"], strict=True) if unit == "admissions"]
    for count in admissions:
        count.is_hidden = any(each.is_small for each in admissions)
    cells: Cells = {"What": table["unit"], "Kept or left out": table["reason"], "Count": counts}
    caption = "Each is counted under the first reason that holds."
    return PrintedTable.from_columns("Notes up to the prediction time", caption, cells)


def draw_notes_with_events(table: pl.DataFrame, view: View) -> Figure:
    styles = dict(zip(FEATURES, (Style(BLUE, "o"), Style(ORANGE, "^"), Style(BLACK, "s")), strict=True))
    caption = f"Only admissions with a note by the prediction time. {sweep_caption(table, view)}"
    return scores_by_outcome(table, view, styles, caption)


def methods(view: View) -> Iterator[str]:
    yield (
        "Notes other than discharge summaries, if charted by the prediction time and not known to be stored after it "
        "or after the death, were embedded by a frozen BERT and probed alone and beside the event states, on the "
        "admissions that had one."
    )


TOPIC = Topic(
    title="Notes with events",
    tables={
        "notes_with_events_verdicts": Table(VERDICTS, print_verdicts),
        "notes_with_events_counts": Table(COUNT_COLUMNS, print_counts),
        "notes_with_events": Table(DIFFERENCES, print_scores),
    },
    plot=Plot("notes_with_events", draw_notes_with_events, DIFFERENCES),
    is_wanted=lambda scope: scope.settings.notes_with_events,
    view_changes=lambda scope: {
        "title": f"Notes with the events of {scope.settings.notes_event_arm}",
        "reference": EVENTS,
    },
    question="Do notes add to the events?",
    findings=lambda tables, view: (
        verdict_findings(tables["notes_with_events_verdicts"], view) or ["There is no verdict."]
    ),
    methods=methods,
)
