"""The printed tables of compute, probe settings, transfer, and the notes that are read beside events."""

import polars as pl

from repbench.evaluation.terms import IS_OVERALL
from repbench.report.masking import MASKED, Count
from repbench.report.result_sheets import SHORT_TITLES
from repbench.report.sheet import Sheet
from repbench.report.view import View
from repbench.report.wording import NOTHING, number, score, whole


def compute_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [
            arm,
            whole(parameters),
            whole(tokens),
            number(flops / 1e12, 3),
            SHORT_TITLES[metric],
            whole(outcomes),
            score(*mean),
        ]
        for arm, metric, parameters, tokens, outcomes, flops, *mean in table.rows()
    ]
    caption = f"What one pretraining spent, and the mean score over outcomes and seeds, with {view.interval}."
    columns = ["Arm", "Parameters", "Training tokens", "TFLOP", "Metric", "Outcomes", "Mean"]
    return Sheet(f"{view.title}, score against compute", caption, columns, rows, is_detail=True)


def probing_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [
            row["arm"],
            row["pooling"],
            str(row["shots"] or "all"),
            SHORT_TITLES[row["metric"]],
            str(row["outcomes"]),
            score(row["value"], row["ci_low"], row["ci_high"]),
            score(row["delta"], row["delta_low"], row["delta_high"], "+"),
            row["note"] or "",
        ]
        for row in table.to_dicts()
    ]
    caption = (
        f"Means over outcomes and seeds, with {view.interval}. They allow for no other seeds, and nothing is tested."
    )
    columns = ["Arm", "Pooling", "Labels of each class", "Metric", "Outcomes", "Mean", "Less the main setting", "Note"]
    return Sheet(f"{view.title}, probe settings", caption, columns, rows)


def transfer_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [
            view.outcome(row["outcome"]),
            row["arm"],
            row["probes"],
            SHORT_TITLES[row["metric"]],
            whole(row["outcomes"]),
            score(row["first_site"]),
            score(row["value"], row["ci_low"], row["ci_high"]),
            score(row["change"], row["change_low"], row["change_high"], "+"),
            row["note"] or "",
        ]
        for row in table.drop_nulls("value").sort(~IS_OVERALL, maintain_order=True).to_dicts()
    ]
    caption = (
        f"Held-out scores as means over seeds, with {view.interval}. Outcomes with few cases at the second site are "
        "left out, and an overall score is over those with enough at both, if there are any. The sites' patients "
        "differ, so a change is not due to the transfer alone. No change is tested, and no interval allows for seeds."
    )
    columns = ["Outcome", "Arm", "Probes", "Metric", "Outcomes", "First site", "Second site", "Change", "Note"]
    return Sheet("Scores at the second site", caption, columns, rows)


def transfer_coverage_sheet(table: pl.DataFrame, view: View) -> Sheet:
    def share(part: int, total: int, *patients: int) -> str:
        """In whole percents, from which no small count follows."""
        if any(0 < count < view.min_count for count in patients):
            return MASKED
        is_safe = total >= 100 * max(1, view.min_count) or (total and part in (0, total))
        return f"{part / total:.0%}" if is_safe else NOTHING

    rows = [
        [
            row["arm"],
            row["code_map"],
            f"{row['codes_known']:,} of {row['codes']:,}",
            str(Count(row["events"], view.min_count, patients=row["patients"])),
            share(row["events_known"], row["events"], row["patients_known"], row["patients_unknown"]),
            *(share(row[f"events_{x}"], row["events"], row[f"patients_{x}"]) for x in ("converted", "other_unit")),
        ]
        for row in table.to_dicts()
    ]
    caption = (
        "The second site's events in the arm's families. Those with a token include those whose unit was converted. "
        "An event in a unit that no site file converts is unknown to the model, like one of an unseen code."
    )
    columns = ["Arm", "Code map", "Codes with a token", "Events", "With a token", "Converted", "In another unit"]
    return Sheet("Token coverage at the second site", caption, columns, rows)


def early_notes_sheet(table: pl.DataFrame, view: View) -> Sheet:
    """The cohort's size is printed elsewhere, so a small count of admissions would follow from the other."""
    # A count whose patients are not known may be one patient's.
    counts = [
        (unit, fate, Count(count, view.min_count, patients=patients or 1))
        for unit, fate, count, patients in table.rows()
    ]
    has_small = any(count.is_small for unit, _, count in counts if unit == "admissions")
    for unit, _, count in counts:
        count.is_hidden = has_small and unit == "admissions"
    rows = [[unit, fate, str(count)] for unit, fate, count in counts]
    return Sheet(
        "Notes by the cut", "Each is counted under the first reason that holds.", ["What", "Fate", "Count"], rows
    )
