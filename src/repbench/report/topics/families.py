"""`EXP_families`: the verdicts against the reference on each family of outcomes. The evaluation computes them."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from repbench.evaluation.tables import FAMILY_VERDICTS
from repbench.evaluation.terms import UNDETERMINED
from repbench.io.schemas import IS_BASELINE
from repbench.report.printing import PrintedTable
from repbench.report.scope import Scope
from repbench.report.topic import Table, Tables, Topic
from repbench.report.topics.verdicts import VERDICT_SECTION, print_verdicts, standings
from repbench.report.view import View
from repbench.report.wording import counted


def _titled(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col("family").str.replace_all("_", " "))


def print_families(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = _titled(table).with_columns(outcome=pl.format("{} ({})", "family", pl.col("outcomes").fill_null(0)))
    printed = print_verdicts(rows, view, subject="verdicts by family")
    caption = f"Each score is a family's mean, with its number of outcomes in brackets. {printed.caption}"
    return replace(printed, caption=caption, headings=["Family", *printed.headings[1:]])


def findings(tables: Tables, view: View) -> Iterator[str]:
    judged = _titled(tables["families"]).filter(~IS_BASELINE).drop_nulls("ci_low")
    undecided = []
    for (family,), rows in judged.group_by("family", maintain_order=True):
        if decided := standings(rows.filter(pl.col("verdict") != UNDETERMINED), view):
            yield f"In the family {family} ({counted(rows['outcomes'][0], 'outcome')}), {decided}."
        else:
            undecided.append(family)
    if undecided:
        yield f"By family, every verdict is undetermined in: {'; '.join(map(str, undecided))}."


TOPIC = Topic(
    title="The verdicts of {experiment} by family",
    per_experiment=True,
    tables={"families": Table(FAMILY_VERDICTS, print_families)},
    skip_reason=Scope.why_no_comparison,
    section=VERDICT_SECTION,
    findings=findings,
)
