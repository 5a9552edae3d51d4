"""`EXP_verdicts` and `EXP_pairs`: whether each arm is better than, worse than or equivalent to another.

`evaluation.verdicts` computes the tables.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from repbench.evaluation.tables import VERDICTS
from repbench.evaluation.terms import BETTER, EQUIVALENT, IS_OVERALL, ONE_SEED, UNDETERMINED, WORSE
from repbench.io.schemas import IS_BASELINE
from repbench.report.canvas import Axes, Figure, banded_rows, empty_figure, new_figure
from repbench.report.printing import PrintedTable, score_cells
from repbench.report.scope import Scope
from repbench.report.style import BLUE, GUIDE_LINE, LIGHT_GREY, SKY, VERMILION, Style
from repbench.report.topic import Plot, Section, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import counted, listed, p_value, score

VERDICT_SECTION = Section("Which differences between the arms are real?")
VERDICT_WORDS = {
    BETTER: "better than",
    WORSE: "worse than",
    EQUIVALENT: "equivalent to",
    UNDETERMINED: "undetermined against",
}
VERDICT_COLOURS = {BETTER: BLUE, EQUIVALENT: SKY, UNDETERMINED: "#999999", WORSE: VERMILION}
NO_VERDICT = "no outcome has enough held-out cases and a score in both"
MAX_ARMS_NAMED = 3


def print_verdicts(table: pl.DataFrame, view: View, subject: str = "verdicts") -> PrintedTable:
    table, has_seeds = table.sort(~IS_OVERALL, maintain_order=True), bool(table["ci_low"].count())
    cells = {
        "Outcome": map(view.outcome, table["outcome"]),
        "Arm": table["arm"],
        "Against": table["reference"],
        "Score": map(score, table["value"]),
        "Difference": score_cells(table, "delta", "ci" if has_seeds else "patients", "+"),
        "Adjusted p": (p_value(p) if has_seeds else "" for p in table["p_adjusted"]),
        "Verdict": table["verdict"],
        "Note": table["note"].replace(ONE_SEED, None),
    }
    caption = "AUROC or Spearman correlation; overall, their mean over the outcomes with enough cases. "
    if has_seeds:
        caption += (
            f"With {view.verdict_interval}. Equivalent means shown to lie within {table['margin'][0]:g}. "
            "Marked rows have a verdict."
        )
    else:
        caption += f"With {view.interval}. There is no verdict: {ONE_SEED}."
    marked = table["verdict"] != UNDETERMINED
    return PrintedTable.from_columns(f"{view.title}, {subject}", caption, cells, marked)


def draw_verdicts(table: pl.DataFrame, view: View) -> Figure:
    from matplotlib.ticker import MaxNLocator

    title, overall = f"{view.title}, verdicts", table.filter(IS_OVERALL)
    if not overall["delta"].count():
        return empty_figure(view, title, NO_VERDICT)
    caption = (
        f"Left: the mean of AUROC and Spearman correlation over outcomes, less that of {view.reference}, with the "
        f"overall verdict. {intervals_caption(table, view)} Right: the verdicts on single outcomes that have "
        "enough cases."
    )
    legend = {verdict: Style(colour, "s") for verdict, colour in VERDICT_COLOURS.items()}
    figure, body = new_figure(view, title, 0.8 + 0.24 * len(overall), caption, legend)
    deltas, tallies = body.subplots(1, 2, width_ratios=(2, 1))
    singles = table.filter(~IS_OVERALL).drop_nulls("delta")
    for y, row in enumerate(overall.to_dicts()):
        draw_difference(deltas, y, row, Style(VERDICT_COLOURS[row["verdict"]], "o"))
        left = 0
        for verdict, colour in VERDICT_COLOURS.items():
            count = len(singles.filter(arm=row["arm"], verdict=verdict))
            tallies.barh(y, count, 0.6, left, color=colour)
            left += count
    frame_differences(deltas, overall, overall["arm"].to_list())
    deltas.set(title="Overall", xlabel=f"Less {view.reference}")
    banded_rows(tallies, overall["verdict"].to_list())
    tallies.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    tallies.set(title="By outcome", xlabel="Outcomes")
    return figure


def intervals_caption(table: pl.DataFrame, view: View) -> str:
    text = f"Thick lines are {view.interval}"
    if not table["ci_low"].count():
        return f"{text}. With one seed, they can't allow for the luck of training, and there is no verdict."
    return (
        f"{text}. Only the thin ones decide a verdict: they allow for training seeds and the number of comparisons "
        "too, and may run off the page. The grey band is the margin."
    )


def draw_difference(axes: Axes, y: float, row: dict[str, Any], style: Style) -> None:
    """Draw a difference, with a thin line for the verdict's interval and a thick one for the bootstrap's."""
    for ends, width in (("ci", 0.5), ("patients", 1.6)):
        if row[f"{ends}_low"] is not None:
            axes.hlines(y, row[f"{ends}_low"], row[f"{ends}_high"], color=style.colour, lw=width)
    if row["delta"] is not None:
        axes.plot(row["delta"], y, style.marker, color=style.colour, ms=5)


def frame_differences(axes: Axes, rows: pl.DataFrame, labels: list[str]) -> None:
    """Set the rows and the scale. With few seeds a verdict's interval dwarfs every difference, so it may be clipped."""
    margin = rows["margin"][0]

    def ends(*columns: str) -> tuple[float, float]:
        values = [-margin, margin, *(x for name in columns for x in rows[name].drop_nulls())]
        return min(values), max(values)

    (low, high), (lowest, highest) = ends("delta", "patients_low", "patients_high"), ends("ci_low", "ci_high")
    room = (high - low) or 1
    left, right = np.clip(lowest, low - room / 2, low), np.clip(highest, high, high + room / 2)
    axes.set_xlim(left - room / 25, right + room / 25)
    if rows["ci_low"].count():
        axes.axvspan(-margin, margin, color=LIGHT_GREY, lw=0, zorder=0.4)
    axes.axvline(0, **GUIDE_LINE)
    banded_rows(axes, labels)


def format_difference(row: Mapping[str, Any]) -> str:
    """A difference with the verdict's interval, or with one seed the bootstrap's."""
    ends = "patients" if row["ci_low"] is None else "ci"
    return score(row["delta"], row[f"{ends}_low"], row[f"{ends}_high"], "+")


def standings(verdicts: pl.DataFrame, view: View) -> str:
    """The arms with each verdict against the reference, as one clause."""
    return "; ".join(
        f"{listed(arms)} {'is' if len(arms) == 1 else 'are'} {words} {view.reference}"
        for verdict, words in VERDICT_WORDS.items()
        if len(arms := verdicts.filter(verdict=verdict)["arm"])
    )


def verdict_findings(verdicts: pl.DataFrame, view: View) -> list[str]:
    """How the arms stand to the reference: overall, and on single outcomes."""
    judged = verdicts.filter(~IS_BASELINE).drop_nulls("ci_low")
    sentences = [f"Overall, {overall}."] if (overall := standings(judged.filter(IS_OVERALL), view)) else []
    return sentences + ([_outcome_finding(singles, view)] if len(singles := judged.filter(~IS_OVERALL)) else [])


def _outcome_finding(tested: pl.DataFrame, view: View) -> str:
    text = f"In {counted(len(tested), 'comparison')} with {view.reference} on single outcomes"
    found = {word: rows for word in (BETTER, WORSE, EQUIVALENT) if len(rows := tested.filter(verdict=word))}
    if not found:
        return f"{text}, every verdict is undetermined. That does not show that they are equal."
    text += f", the verdict is {listed(f'{word} in {len(rows)}' for word, rows in found.items())}."
    for word, rows in found.items():
        tally = rows.group_by("arm", maintain_order=True).len().sort("len", descending=True, maintain_order=True)
        named = [f"{arm} ({counted(count, 'outcome')})" for arm, count in tally.head(MAX_ARMS_NAMED).rows()]
        if len(tally) > MAX_ARMS_NAMED:
            named.append(counted(len(tally) - MAX_ARMS_NAMED, "other arm"))
        text += f" {word.capitalize()}: {listed(named)}."
    return text


def pair_findings(tables: Tables, view: View) -> Iterator[str]:
    for row in tables["pairs"].filter(IS_OVERALL).drop_nulls("ci_low").to_dicts():
        yield f"Overall, {row['arm']} is {VERDICT_WORDS[row['verdict']]} {row['reference']}: {format_difference(row)}."


def missing_pairs(scope: Scope) -> Iterator[tuple[str, str]]:
    for arm, other in scope.definition.pairs:
        if [arm, other] not in scope.pairs:
            yield f"The verdict on {arm} against {other}", f"{scope.experiment} did not run both"


AGAINST_REFERENCE = Topic(
    title="The verdicts figure of {experiment}",
    per_experiment=True,
    tables={"verdicts": Table(VERDICTS, print_verdicts)},
    plot=Plot("verdicts", draw_verdicts, VERDICTS, values="delta"),
    skip_reason=Scope.why_no_comparison,
    section=VERDICT_SECTION,
    findings=lambda tables, view: verdict_findings(tables["verdicts"], view),
)
FURTHER_PAIRS = Topic(
    title="The further pairs of {experiment}",
    per_experiment=True,
    tables={"pairs": Table(VERDICTS, partial(print_verdicts, subject="further pairs"))},
    is_wanted=lambda scope: bool(scope.pairs),
    gaps=missing_pairs,
    section=VERDICT_SECTION,
    findings=pair_findings,
)
