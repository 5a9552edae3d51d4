"""The printed tables of verdicts and recommendations."""

from dataclasses import replace

import polars as pl

from repbench.evaluation.terms import IS_OVERALL, ONE_SEED, UNDETERMINED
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
            f"With {view.verdict_interval}. Equivalent means shown to lie within {table['margin'][0]:g}. "
            "Marked rows have a verdict."
        )
    else:
        caption += f"With {view.interval}. There is no verdict: {ONE_SEED}."
    columns = ["Outcome", "Arm", "Against", "Score", "Difference", "Adjusted p", "Verdict", "Note"]
    marked = frozenset((table["verdict"] != UNDETERMINED).arg_true())
    return Sheet(f"{view.title}, {subject}", caption, columns, rows, marked)


def controls_sheet(table: pl.DataFrame, view: View) -> Sheet:
    sheet = verdicts_sheet(table, view, "the code map against its controls")
    readings = ["" if own == UNDETERMINED else own for own in table["reading"]]
    rows = [[*row, own] for row, own in zip(sheet.rows, readings, strict=True)]
    caption = f"{sheet.caption} An undetermined control has not been shown to be as good."
    return replace(sheet, caption=caption, columns=[*sheet.columns, "Reading"], rows=rows)


def recommended_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [
            row["experiment"],
            row["arm"] or "none",
            row["candidate"] or NOTHING,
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
        "The candidate has the highest mean of AUROC and Spearman correlation on the tuning split, among the arms "
        "that are no control. It is recommended only if its verdict against untrained is better. Its held-out mean "
        f"has {view.interval}. Each mean is over that split's outcomes with enough cases."
    )
    columns = [
        "Experiment",
        "Recommended",
        "Candidate",
        "Tuning",
        "Outcomes",
        "Held out",
        "Outcomes",
        "Verdict",
        "Note",
    ]
    return Sheet("Recommended arms", caption, columns, rows)
