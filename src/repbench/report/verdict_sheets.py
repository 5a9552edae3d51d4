"""The printed tables of verdicts and recommendations."""

import polars as pl

from repbench.analysis.terms import IS_OVERALL, ONE_SEED, UNDETERMINED
from repbench.report.sheet import Sheet
from repbench.report.view import View
from repbench.report.wording import NOTHING, p_value, score, whole


def verdicts_sheet(table: pl.DataFrame, view: View, subject: str) -> Sheet:
    table = pl.concat([table.filter(IS_OVERALL), table.filter(~IS_OVERALL)])
    has_seeds = bool(table["ci_low"].count())
    ends = ("ci_low", "ci_high") if has_seeds else ("patients_low", "patients_high")
    rows = [
        [
            view.outcome(row["outcome"]),
            row["arm"],
            row["reference"],
            score(row["value"]),
            score(row["delta"], row[ends[0]], row[ends[1]], "+"),
            p_value(row["p_adjusted"]) if has_seeds else "",
            row["verdict"],
            "" if row["note"] in (None, ONE_SEED) else row["note"],
        ]
        for row in table.to_dicts()
    ]
    caption = "AUROC or Spearman correlation; overall, their mean over the outcomes with enough cases. "
    if has_seeds:
        caption += (
            f"The {view.percent} intervals allow for both training seeds and {view.resample}. Equivalent means shown "
            f"to lie within {table['margin'][0]:g}. Marked rows have a verdict, each judged alone."
        )
    else:
        caption += f"With {view.interval}. There is no verdict: {ONE_SEED}."
    columns = ["Outcome", "Arm", "Against", "Score", "Difference", "Adjusted p", "Verdict", "Note"]
    marked = frozenset((table["verdict"] != UNDETERMINED).arg_true())
    return Sheet(f"{view.title}, {subject}", caption, columns, rows, marked)


def recommended_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [
            row["experiment"],
            row["arm"] or NOTHING,
            score(row["tuning_score"]),
            whole(row["tuning_outcomes"]),
            score(row["value"], row["ci_low"], row["ci_high"]),
            whole(row["outcomes"]),
            f"{row['verdict']} against {row['reference']}" if row["verdict"] else "",
            row["note"] or "",
        ]
        for row in table.to_dicts()
    ]
    caption = (
        "The arm with the best mean of AUROC and Spearman correlation on the tuning split, and only then its mean on "
        f"the held-out split, with {view.interval}. Each mean is over that split's outcomes with enough cases."
    )
    columns = ["Experiment", "Arm", "Tuning", "Tuning outcomes", "Held out", "Held-out outcomes", "Verdict", "Note"]
    return Sheet("Recommended arms", caption, columns, rows)
