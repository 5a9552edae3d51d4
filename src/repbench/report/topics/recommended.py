"""`recommended`: the arm to use, for each experiment. `evaluation.recommendation` computes the table."""

from collections.abc import Iterator

import polars as pl

from repbench.evaluation.tables import RECOMMENDED
from repbench.evaluation.terms import UNTRAINED
from repbench.report.printing import PrintedTable
from repbench.report.topic import Table, Tables, Topic
from repbench.report.topics.verdicts import VERDICT_SECTION, VERDICT_WORDS
from repbench.report.view import View
from repbench.report.wording import DASH, integer, score


def print_recommended(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = [
        [
            row["experiment"],
            row["arm"] or "none",
            row["candidate"] or DASH,
            score(row["tuning_score"]),
            integer(row["tuning_outcomes"]),
            score(row["value"], row["ci_low"], row["ci_high"]),
            integer(row["outcomes"]),
            f"{row['verdict']} against {row['reference']}" if row["verdict"] else "",
            row["note"] or "",
        ]
        for row in table.to_dicts()
    ]
    caption = (
        "The candidate has the highest mean of AUROC and Spearman correlation on the tuning split, among the arms "
        "that are no control. It is recommended only if its verdict against untrained is better. Its held-out mean "
        f"has {view.interval}. Each mean is over that split's outcomes with enough cases."
    )
    of_tuning, of_held_out = ["Tuning", "Outcomes"], ["Held out", "Outcomes"]
    headings = ["Experiment", "Recommended", "Candidate", *of_tuning, *of_held_out, "Verdict", "Note"]
    return PrintedTable("Recommended arms", caption, headings, rows)


def findings(tables: Tables, view: View) -> Iterator[str]:
    for row in tables["recommended"].filter(experiment=view.experiment).to_dicts():
        if not row["arm"]:
            named = f" The candidate is {row['candidate']}." if row["candidate"] else ""
            yield f"No arm is recommended: {row['note']}.{named}"
            continue
        text = f"The recommended arm is {row['arm']}: the tuning split chose it, and it is better than {UNTRAINED}."
        text += f" Its overall held-out score is {score(row['value'], row['ci_low'], row['ci_high'])}."
        if row["verdict"]:
            text += f" It is {VERDICT_WORDS[row['verdict']]} {row['reference']}."
        yield text


TOPIC = Topic(
    title="Recommended arms",
    tables={"recommended": Table(RECOMMENDED, print_recommended)},
    section=VERDICT_SECTION,
    findings=findings,
)
