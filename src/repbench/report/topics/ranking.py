"""`EXP_ranking`: the arms and baselines by their mean score. `evaluation.ranking` computes the table."""

import textwrap
from typing import Literal, NamedTuple

import polars as pl

from repbench.config.baselines import BASELINES
from repbench.evaluation.tables import RANKING
from repbench.evaluation.terms import BETTER, EQUIVALENT, UNDETERMINED, UNTRAINED, WORSE
from repbench.report.arm_words import describe_arms
from repbench.report.canvas import Figure, banded_rows, draw_interval, empty_figure, new_figure
from repbench.report.printing import Cells, PrintedTable, difference_cells, score_cells
from repbench.report.style import BLUE, GREEN, GREY, Style
from repbench.report.topic import Plot, Table, Topic
from repbench.report.topics.verdicts import VERDICT_SECTION
from repbench.report.view import View
from repbench.report.wording import NO_MEAN, counted

STANDINGS = {BETTER: "shown better", WORSE: "shown worse", EQUIVALENT: "equivalent", UNDETERMINED: "unclear"}
STYLES = {"candidate": Style(BLUE, "o"), "arm": Style(GREY, "o"), "baseline": Style(GREEN, "D")}
LEGEND = {"candidate": "the tuning split's choice", "arm": "another representation", "baseline": "a baseline"}
LABEL_CHARACTERS = 62
Kind = Literal["candidate", "arm", "baseline"]


class Ranked(NamedTuple):
    name: str
    words: str
    kind: Kind
    value: float
    low: float
    high: float
    verdict: str | None  # Against the candidate.
    standing: str


def in_words(view: View) -> dict[str, str]:
    return describe_arms(view.arms) | {name: spec.title or name for name, spec in BASELINES.items()}


def ranked_rows(table: pl.DataFrame, view: View) -> list[Ranked]:
    words, rows = in_words(view), []
    for row in table.drop_nulls("value").to_dicts():
        name, value = row["arm"], row["value"]
        low, high = (value if row[end] is None else row[end] for end in ("ci_low", "ci_high"))
        kind: Kind = "baseline" if name in BASELINES else "arm"
        standing = STANDINGS.get(row["verdict"], "")
        if name == row["candidate"]:
            kind, standing = "candidate", "recommended" if row["recommended"] else "candidate"
        rows.append(Ranked(name, words[name], kind, value, low, high, row["verdict"], standing))
    return rows


def what_is_scored(table: pl.DataFrame, view: View) -> str:
    outcomes = counted(table["outcomes"][0], "outcome")
    return f"Mean held-out AUROC or Spearman correlation over {outcomes}, with {view.interval}. Higher is better."


def how_to_read(table: pl.DataFrame, view: View) -> str:
    chosen, sentences = "recommended representation" if table["recommended"].count() else "candidate", []
    if table["candidate"].count():
        sentences.append(f"The {chosen} was chosen on other patients, the tuning split.")
    if table["delta_low"].count():
        sentences.append(
            "The words on the right compare each row with it, by paired tests that also allow for training seeds and "
            "the number of comparisons."
        )
    if UNTRAINED in table["arm"] and view.reference in view.arms:
        sentences.append(f"The untrained model is “{describe_arms(view.arms)[view.reference]}” before any training.")
    return " ".join(sentences)


def caption(table: pl.DataFrame, view: View) -> str:
    return f"{what_is_scored(table, view)} {how_to_read(table, view)}"


def print_ranking(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Arm": table["arm"],
        "What it is": map(in_words(view).get, table["arm"]),
        "Score": score_cells(table),
        "Less the candidate's": difference_cells(table),
        "Verdict": table["verdict"],
    }
    text = caption(table, view) if len(table) else ""
    return PrintedTable.from_columns(f"{view.title}, ranking", text, cells)


def draw_ranking(table: pl.DataFrame, view: View) -> Figure:
    if not (rows := ranked_rows(table, view)):
        return empty_figure(view, view.title, NO_MEAN)
    labels = [textwrap.fill(row.words, LABEL_CHARACTERS) for row in rows]
    lines = max(label.count("\n") + 1 for label in labels)
    legend = {words: STYLES[kind] for kind, words in LEGEND.items() if any(row.kind == kind for row in rows)}
    figure, body = new_figure(view, view.title, 0.4 + (0.06 + 0.11 * lines) * len(rows), caption(table, view), legend)
    axes = body.add_subplot()
    for y, row in enumerate(rows):
        draw_interval(axes, y, row.value, row.low, row.high, STYLES[row.kind], lw=1.4, ms=5)
        axes.text(1.02, y, f"{row.value:.3f}  {row.standing}", va="center", transform=axes.get_yaxis_transform())
    banded_rows(axes, labels)
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set(fontsize=7, linespacing=1.1, color=BLUE if row.kind == "candidate" else "black")
    axes.set_xlabel("Mean score")
    return figure


TOPIC = Topic(
    title="The ranking of {experiment}",
    per_experiment=True,
    tables={"ranking": Table(RANKING, print_ranking)},
    # The page opens with this figure, in a form that fits any screen.
    plot=Plot("ranking", draw_ranking, RANKING, values="value", is_on_page=False),
    section=VERDICT_SECTION,
)
