"""`EXP_baselines`: the arm that the tuning split chose, against the baselines. The evaluation computes the table."""

import textwrap
from functools import partial
from itertools import cycle

import polars as pl

from repbench.config.baselines import BASELINES
from repbench.evaluation.tables import VERDICTS
from repbench.evaluation.terms import BETTER, IS_OVERALL, UNTRAINED, WORSE
from repbench.report.canvas import Figure, dodge, empty_figure, new_figure
from repbench.report.style import BLUE, GREEN, GREY, ORANGE, Style
from repbench.report.topic import Plot, Section, Table, Tables, Topic
from repbench.report.topics.verdicts import (
    NO_VERDICT,
    VERDICT_WORDS,
    draw_difference,
    format_difference,
    frame_differences,
    intervals_caption,
    print_verdicts,
)
from repbench.report.view import Study, View
from repbench.report.wording import listed

TREES = "trees"
BASELINE_STYLES = dict(zip(BASELINES, map(Style, cycle((GREEN, ORANGE, GREY, BLUE)), cycle("vPXs^")), strict=False))


def draw_baselines(table: pl.DataFrame, view: View) -> Figure:
    title, table = f"{view.title}, against the baselines", table.drop_nulls("delta")
    if table.is_empty():
        return empty_figure(view, title, NO_VERDICT)
    arm, outcomes = table["arm"][0], table["outcome"].unique(maintain_order=True).to_list()
    styles = {name: BASELINE_STYLES[name] for name in table["reference"].unique(maintain_order=True)}
    caption = (
        f"The held-out AUROC or Spearman correlation of {arm}, less each baseline's, on the outcomes with enough "
        f"cases. Left of the dashed line the baseline scored higher. {intervals_caption(table, view)}"
    )
    figure, body = new_figure(view, title, 0.7 + 0.28 * len(outcomes), caption, styles)
    axes = body.add_subplot()
    for row in table.to_dicts():
        shift = dodge(list(styles).index(row["reference"]), len(styles), 0.8)
        draw_difference(axes, outcomes.index(row["outcome"]) + shift, row, styles[row["reference"]])
    frame_differences(axes, table, [textwrap.fill(view.outcome(name), 30) for name in outcomes])
    axes.set_xlabel(f"{arm} less the baseline")
    return figure


def against_baselines(experiment: str, tables: Tables) -> tuple[bool, str] | None:
    """Whether the chosen arm is shown to beat all baselines, and a sentence that says how it stands."""
    overall = tables["baselines"].filter(IS_OVERALL)
    if overall.is_empty():
        return None
    arm, verdicts = overall["arm"][0], set(overall["verdict"])
    if (overall["seeds"] == 1).any():
        leads = (f"{format_difference(row)} for {row['reference']}" for row in overall.drop_nulls("delta").to_dicts())
        return False, (
            f"In {experiment}, one seed can't show whether pretraining beats the baselines. The overall score of the "
            f"{arm} that was trained, less the baseline's, is {listed(leads)}."
        )
    by_standing: dict[str, list[str]] = {}
    for row in overall.to_dicts():
        if row["delta"] is None:
            standing, name = "could not be tested against", row["reference"]
        else:
            standing, name = f"is {VERDICT_WORDS[row['verdict']]}", f"{row['reference']} ({format_difference(row)})"
        by_standing.setdefault(standing, []).append(name)
    parts = "; it ".join(f"{standing} {listed(names)}" for standing, names in by_standing.items())
    caveat = _why_lead_may_not_be_pretraining(tables, overall) if verdicts == {BETTER} else ""
    beats = verdicts == {BETTER} and not caveat
    verb = "beats" if beats else "does not beat" if WORSE in verdicts else "is not shown to beat"
    return beats, f"In {experiment}, pretraining {verb} the baselines. Overall, {arm} {parts}.{caveat}"


def _why_lead_may_not_be_pretraining(tables: Tables, leads: pl.DataFrame) -> str:
    """The untrained baseline has the reference's tokens, so another arm's lead may be due to its own tokens alone."""
    if UNTRAINED not in leads["reference"]:
        return f" But {UNTRAINED} was not run, so that lead may not come from pretraining."
    if "gains" in tables:
        arm = leads["arm"][0]
        beats_own = BETTER in tables["gains"].filter(arm=arm, group="all")["over_untrained_verdict"]
        return "" if beats_own else f" But {arm} is not shown to be better than its own untrained weights."
    if "verdicts" in tables:
        for row in tables["verdicts"].filter(IS_OVERALL, arm=UNTRAINED).to_dicts():
            if row["verdict"] != WORSE and row["reference"] != leads["arm"][0]:
                return f" But {row['reference']} is not shown to be better than its own untrained weights."
    return ""


def sentences(tables: Tables, view: View, if_beaten: bool) -> list[str]:
    """Beating the baselines is a finding. Anything less is a caution, which the page puts first."""
    standing = against_baselines(view.experiment, tables)
    return [standing[1]] if standing and standing[0] == if_beaten else []


def introduction(study: Study) -> str:
    meanings = "; ".join(f"{name} is {BASELINES[name].description}" for name in study.baselines)
    return (
        "The arm that each experiment's tuning split chose, or its reference if it chose none, against the "
        f"baselines: {meanings}."
    )


TOPIC = Topic(
    title="The baselines figure of {experiment}",
    per_experiment=True,
    tables={"baselines": Table(VERDICTS, partial(print_verdicts, subject="against the baselines"))},
    plot=Plot("baselines", draw_baselines, VERDICTS, values="delta"),
    is_wanted=lambda scope: bool(scope.settings.baselines),
    section=Section("Is pretraining better than no pretraining?", introduction),
    cautions=partial(sentences, if_beaten=False),
    findings=partial(sentences, if_beaten=True),
)
