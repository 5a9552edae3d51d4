"""The counts of the preflight page, with the sums that tie them together, so that they can be masked as one."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from repbench.cohort.labels import SUFFIXES
from repbench.config.outcomes import Outcome
from repbench.report.masking import CellSuppression, Count
from repbench.report.tables import JOINING

Rows = list[dict[str, Any]]
SHARED = ("left_out_unmeasured", *(f"eligible{suffix}" for suffix in SUFFIXES))
COUNTS = {
    "attrition": ("admissions", "patients", "removed"),
    "events": ("events",),
    "columns": ("rows", "filled"),
    "concepts": ("events", "values", "implausible"),
    "outcomes": (
        *(f"{name}{suffix}" for name in ("eligible", "positive") for suffix in SUFFIXES),
        *("left_out_early", "left_out_unmeasured"),
    ),
    "tokenizations": ("admissions", "rare_codes", "unseen_codes", "early_timelines_cut_short"),
    "thresholds": ("values_beyond", "values_in_their_bins"),
}


def mask_counts(tables: Mapping[str, Rows], definitions: Mapping[str, Outcome], floor: int) -> None:
    """Replace every count of patients, admissions or events by a `Count`."""
    ledger = CellSuppression(floor)
    for row in tables["attrition"]:
        row["admissions_patients"] = row["patients"]
    # Values are not counted by patient. The outcome's own cases stand in for those who have one beyond its threshold.
    cases = {row["outcome"]: max(1, row["positive_train_patients"] or 0) for row in tables["outcomes"]}
    for row in tables["thresholds"]:
        row["values_beyond_patients"] = cases[row["outcome"]]
    for name, columns in COUNTS.items():
        for row in tables[name]:
            given = (column for column in columns if row[column] is not None)
            row.update({column: ledger.count(row[column], row.get(f"{column}_patients")) for column in given})
    cohort = _relate_attrition(ledger, tables["attrition"], tables["columns"])
    _relate_outcomes(ledger, tables["outcomes"], cohort, tables["attrition"])
    _relate_thresholds(ledger, tables["outcomes"], definitions)
    _relate_events(ledger, tables["events"], tables["columns"])
    for row in tables["tokenizations"]:
        ledger.rest(row["admissions"], row["early_timelines_cut_short"])
    ledger.settle()


def _same(ledger: CellSuppression, count: Count, others: Iterable[Count]) -> None:
    """One number may be printed in several places. Any of the others that equals it is taken to be it."""
    for other in others:
        ledger.adds_up([count], [other])


def _relate_attrition(ledger: CellSuppression, attrition: Rows, columns: Rows) -> dict[str, Count]:
    """Return the size of the cohort and of each split, by suffix."""
    steps = [attrition[0], *(row for row in attrition if row["removed"] is not None)]
    _same(ledger, steps[0]["admissions"], (row["rows"] for row in columns))
    for before, after in pairwise(steps):
        for count in (before["admissions"], before["patients"], after["removed"]):
            count.is_spare = True
        ledger.adds_up([before["admissions"]], [after["admissions"], after["removed"]])
        ledger.rest(before["patients"], after["patients"], secret=after["removed"].is_small)
    for row in attrition:
        _same(ledger, row["admissions"], [row["patients"]])
    splits = [row for row in attrition if row["step"].startswith("Split")]
    for column in ("admissions", "patients"):
        ledger.adds_up([steps[-1][column]], [row[column] for row in splits])
    return {suffix: row["admissions"] for suffix, row in zip(SUFFIXES, [steps[-1], *splits], strict=True)}


def _relate_outcomes(ledger: CellSuppression, outcomes: Rows, cohort: Mapping[str, Count], attrition: Rows) -> None:
    subsets = [row["admissions"] for row in attrition if row["step"].startswith("Of those")]
    for row in outcomes:
        ledger.adds_up([cohort[""]], [row["eligible"], row["left_out_early"], row["left_out_unmeasured"]])
        _same(ledger, row["eligible"], subsets)
        for name in ("eligible", "positive") if row["task"] == "binary" else ("eligible",):
            ledger.adds_up([row[name]], [row[name + suffix] for suffix in SUFFIXES[1:]])
        for suffix in SUFFIXES:
            ledger.rest(cohort[suffix], row[f"eligible{suffix}"], secret=False)
            if row["task"] == "binary":
                negative_patients = row[f"negative{suffix}_patients"]
                ledger.rest(row[f"eligible{suffix}"], row[f"positive{suffix}"], patients=negative_patients)
        if not row["left_out_early"].value:
            _same(ledger, row["left_out_unmeasured"], subsets)
    # Outcomes of one concept, such as its peak and its lowest value, share their eligible admissions.
    first_with: dict[tuple[int, ...], dict[str, Any]] = {}
    for row in outcomes:
        first = first_with.setdefault(tuple(row[name].value for name in SHARED), row)
        for name in SHARED if first is not row else ():
            ledger.adds_up([first[name]], [row[name]])


def _relate_thresholds(ledger: CellSuppression, outcomes: Rows, definitions: Mapping[str, Outcome]) -> None:
    """A concept's extreme has the admissions of its threshold, and most of those that crossed it early."""
    # Extremes with the same counts are already known to be equal, so one stands for all.
    extremes: dict[str | None, dict[tuple[int, ...], Count]] = {}
    for row in outcomes:
        if (outcome := definitions[row["outcome"]]).kind in ("max", "min"):
            key = tuple(row[name].value for name in SHARED)
            extremes.setdefault(outcome.concept, {}).setdefault(key, row["eligible"])
    for row in outcomes:
        if (outcome := definitions[row["outcome"]]).kind == "threshold" and row["left_out_early"].is_small:
            for concept in dict.fromkeys(outcome.concepts):
                for eligible in extremes.get(concept, {}).values():
                    if eligible.value > row["eligible"].value:
                        ledger.rest(eligible, row["eligible"])


def _relate_events(ledger: CellSuppression, events: Rows, columns: Rows) -> None:
    joined = [row["events"] for row in events if row["stage"] == JOINING]
    kept = [row["events"] for row in events if row["stage"] != JOINING and row["fate"].startswith("kept")]
    ledger.adds_up(kept, joined)
    for source in dict.fromkeys(row["source"] for row in columns):
        own = [row for row in columns if row["source"] == source]
        fates = [row["events"] for row in events if row["stage"] == f"reading {source}"]
        _same(ledger, own[0]["rows"], (row["rows"] for row in own[1:]))
        ledger.adds_up([own[0]["rows"]], fates)
        for row in own:
            row["rows"].is_spare = row["filled"].is_spare = True
            empty = ledger.rest(row["rows"], row["filled"], secret=False)
            _same(ledger, empty, [*fates, *joined])
            _same(ledger, row["filled"], fates)
