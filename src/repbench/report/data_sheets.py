"""The printed tables that describe the data. All their counts pass through a ledger."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from repbench.report.masking import MASKED, CellSuppression, Count
from repbench.report.sheet import Sheet
from repbench.report.table_files import Tables
from repbench.report.topics.cohorts import SOURCE, TOTAL
from repbench.report.view import COHORT_TITLES, View
from repbench.report.wording import NOTHING, number, percent, whole

Key = tuple[str, str]


@dataclass(frozen=True)
class CohortCounts:
    """By cohort, and by split or outcome."""

    admissions: dict[Key, Count]
    patients: dict[Key, Count]
    eligible: dict[Key, Count]
    positive: dict[Key, Count]
    negative: dict[Key, Count]


def cohort_counts(tables: Tables, floor: int) -> CohortCounts:
    ledger = CellSuppression(floor)

    def counts_of(column: str, patients: str, *names: str) -> dict[Key, Count]:
        return {
            (row["cohort"], row.get("split") or row["outcome"]): ledger.count(row[column], row[patients])
            for name in names
            for row in tables[name].to_dicts()
        }

    counts = CohortCounts(
        admissions=counts_of("admissions", "patients", "cohort_splits"),
        patients=counts_of("patients", "patients", "cohort_splits"),
        eligible=counts_of("eligible", "eligible_patients", "outcome_counts", "outcome_summaries"),
        positive=counts_of("positive", "positive_patients", "outcome_counts"),
        negative=counts_of("negative", "negative_patients", "outcome_counts"),
    )
    for own in (counts.admissions, counts.patients):
        for cohort in dict.fromkeys(cohort for cohort, _ in own if cohort != SOURCE):
            ledger.adds_up([own[cohort, TOTAL]], [own[key] for key in own if key[0] == cohort and key[1] != TOTAL])
    for key, admissions in counts.admissions.items():
        ledger.adds_up([admissions], [counts.patients[key]])
    for key, eligible in counts.eligible.items():
        ledger.rest(counts.admissions[key[0], "held_out"], eligible, secret=False)
        if key in counts.positive:
            ledger.adds_up([eligible], [counts.positive[key], counts.negative[key]])
    # The ICU cohort is part of the whole one. Where it is all of it, the two print one number twice.
    for own in (counts.admissions, counts.patients, counts.eligible, counts.positive, counts.negative):
        for (cohort, name), count in own.items():
            if cohort == "icu" and ("all", name) in own:
                outside = _patients_outside(own["all", name], count)
                ledger.rest(own["all", name], count, secret=own is counts.positive, patients=outside)
            elif (cohort, name) == ("all", TOTAL):
                ledger.rest(own[SOURCE, TOTAL], count, secret=False)
    ledger.settle()
    # A calibration plot shows about what share is positive, and with either class that gives the eligible count.
    for key, positive in counts.positive.items():
        if counts.eligible[key].is_hidden:
            for count in (positive, counts.negative[key]):
                count.is_hidden = count.value > 0
    return counts


def _patients_outside(total: Count, part: Count) -> int:
    """The fewest patients that the rest of the total can belong to. A patient can be in both the part and the rest."""
    if total.value == part.value:
        return 0
    return max(1, (total.patients or total.value) - (part.patients or part.value))


def _masking(view: View) -> str:
    text = f"Counts that rest on under {view.min_count} patients, and those that would give one away, are masked."
    return text if view.min_count > 1 else ""


def splits_sheet(tables: Tables, view: View) -> Sheet:
    counts = cohort_counts(tables, view.min_count)
    rows = [
        [COHORT_TITLES[key[0]], key[1], str(own), str(counts.patients[key])] for key, own in counts.admissions.items()
    ]
    caption = f"Every admission of a cohort lasts until the cut. {_masking(view)}"
    return Sheet("Cohorts and splits", caption, ["Cohort", "Split", "Admissions", "Patients"], rows)


def outcome_counts_sheet(tables: Tables, view: View) -> Sheet:
    counts, rows = cohort_counts(tables, view.min_count), []
    for key, positive in counts.positive.items():
        own = (counts.eligible[key], positive, counts.negative[key], positive.share_of(counts.eligible[key]))
        rows.append([view.outcome(key[1]), COHORT_TITLES[key[0]], *map(str, own)])
    columns = ["Outcome", "Cohort", "Eligible", "Positive", "Negative", "Prevalence"]
    return Sheet("Binary outcomes in the held-out split", f"Admissions. {_masking(view)}", columns, rows)


def outcome_summaries_sheet(tables: Tables, view: View) -> Sheet:
    counts, rows = cohort_counts(tables, view.min_count), []
    for cohort, outcome, *moments in tables["outcome_summaries"].select("cohort", "outcome", "mean", "sd").rows():
        eligible = counts.eligible[cohort, outcome]
        # With the whole cohort's mean, the ICU's would give the mean of the few patients that it lacks.
        outside = _patients_outside(counts.eligible.get(("all", outcome), eligible), eligible)
        shown = (MASKED if eligible.is_small or 0 < outside < view.min_count else number(m) for m in moments)
        rows.append([view.outcome(outcome), COHORT_TITLES[cohort], str(eligible), *shown])
    caption = f"In the units of the outcome definitions. {_masking(view)}"
    columns = ["Outcome", "Cohort", "Eligible", "Mean", "Standard deviation"]
    return Sheet("Regression outcomes in the held-out split", caption, columns, rows)


def prevalence_sheet(tables: Tables, view: View) -> Sheet:
    counts, rows = cohort_counts(tables, view.min_count), []
    for cohort, outcome, _, paper in tables["replication_prevalence"].rows():
        ours = counts.positive[cohort, outcome].share_of(counts.eligible[cohort, outcome])
        rows.append([view.outcome(outcome), COHORT_TITLES[cohort], ours, percent(paper)])
    caption = "Among eligible held-out admissions. The paper's are worked out from its Table 4."
    return Sheet("Prevalences beside the paper's", caption, ["Outcome", "Cohort", "This run", "The paper"], rows)


def _part_of(part: int, total: int, floor: int, patients: Sequence[int | None]) -> list[str]:
    """The total, the part and its share. `patients` are those of the total, of the part and of the rest."""
    ledger = CellSuppression(floor)
    of_total, of_part = ledger.count(total, patients[0]), ledger.count(part, patients[1])
    ledger.rest(of_total, of_part, patients=patients[2])
    ledger.settle()
    return [str(of_total), str(of_part), of_part.share_of(of_total)]


def events_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [family, whole(codes), whole(ranged_codes), *_part_of(ranged, events, view.min_count, patients)]
        for family, codes, events, ranged_codes, ranged, *patients in table.rows()
    ]
    columns = ["Family", "Codes", "Codes with a range", "Events", "Events with a range", "Share"]
    return Sheet("Events of the cohort", f"A range is a reference range in the data. {_masking(view)}", columns, rows)


def coverage_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = []
    for arm, family, *codes, events, renamed, of_renamed, of_others in table.rows():
        patients = max(of_renamed, of_others), of_renamed, of_others
        rows.append([arm, family, *map(whole, codes), *_part_of(renamed, events, view.min_count, patients)])
    columns = ["Arm", "Family", "Native codes", "Renamed", "Codes after", "Events", "Events renamed", "Share"]
    return Sheet("Coverage of the code maps", f"In the training split. {_masking(view)}", columns, rows)


def code_maps_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [[*names, whole(native), whole(mapped)] for *names, native, mapped in table.drop("events").rows()]
    caption = "The items that the training split holds. A code keeps its unit, so a category may have several codes."
    if view.min_count > 1:
        caption += f" Codes of under {view.min_count} patients are left out."
    return Sheet("Realized code maps", caption, ["Arm", "Family", "Category", "Items", "Codes", "Codes after"], rows)


def lengths_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = []
    for arm, level, timeline, _, admissions, over, mean, median, *patients in table.rows():
        is_small = Count(admissions, view.min_count, patients=patients[0]).is_small
        shown = (MASKED if is_small else number(middle) for middle in (mean, median))
        # The count beside its share would give the cohort's size, which may be masked.
        rows.append([arm, level, timeline, *shown, _part_of(over, admissions, view.min_count, patients)[-1]])
    caption = f"Tokens per admission, before any truncation. The context is {table['context'][0]:,} tokens."
    caption += " Which events an early timeline keeps does not follow from these; the methods give the rule."
    columns = ["Arm", "Level", "Timeline", "Mean", "Median", "Over the context"]
    return Sheet(f"Lengths, {' and '.join(table['level'].unique(maintain_order=True))}", caption, columns, rows)


def definitions_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [[view.outcome(name), *(text or NOTHING for text in texts)] for name, *texts in table.rows()]
    caption = "Times count from admission. In a code, * stands for any text."
    return Sheet("Outcome definitions", caption, ["Outcome", "Task", "Label", "Left out", "Codes"], rows)
