"""Mask the counts of the preflight page together, given the sums that tie them to each other."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from repbench.cohort.labels import SPLIT_SUFFIXES
from repbench.config.outcomes import Outcome
from repbench.report.masking import CellSuppression, Count
from repbench.report.preflight_tables import HISTORIES, JOINING
from repbench.sources.event_rules import SourceReason
from repbench.sources.exclusions import is_kept

Rows = list[dict[str, Any]]
# Outcomes of one concept have the same values in these columns.
ELIGIBILITY = ("left_out_unmeasured", *(f"eligible{suffix}" for suffix in SPLIT_SUFFIXES))
COUNT_COLUMNS = {
    "attrition": ("admissions", "patients", "removed"),
    "samples": ("samples", "patients", "outside"),
    "events": ("events",),
    "columns": ("rows", "filled"),
    "concepts": ("events", "values", "implausible"),
    "outcomes": (
        *(f"{name}{suffix}" for name in ("eligible", "positive") for suffix in SPLIT_SUFFIXES),
        *("left_out_early", "left_out_unmeasured"),
    ),
    "tokenizations": ("samples", "rare_codes", "unseen_codes", "early_timelines_cut_short"),
    "thresholds": ("values_beyond", "values_in_their_bins"),
}


def mask_counts(tables: Mapping[str, Rows], definitions: Mapping[str, Outcome], min_count: int) -> None:
    """Replace every count of patients, admissions or events by a `Count`, which prints masked where it must."""
    suppression = CellSuppression(min_count)
    for row in tables["attrition"]:
        row["admissions_patients"] = row["patients"]
    for row in tables["samples"]:
        row["samples_patients"] = row["patients"]
    # Values are not counted by patient. The outcome's own cases stand in for those who have one beyond its threshold.
    cases = {row["outcome"]: max(1, row["positive_train_patients"] or 0) for row in tables["outcomes"]}
    for row in tables["thresholds"]:
        row["values_beyond_patients"] = cases[row["outcome"]]
    for name, columns in COUNT_COLUMNS.items():
        for row in tables[name]:
            given = (column for column in columns if row[column] is not None)
            row.update({column: suppression.count(row[column], row.get(f"{column}_patients")) for column in given})
    cohort = _relate_attrition(suppression, tables["attrition"], tables["columns"])
    _relate_outcomes(suppression, tables["outcomes"], cohort, tables["attrition"])
    _relate_samples(suppression, tables["samples"], tables["outcomes"], tables["attrition"])
    _relate_thresholds(suppression, tables["outcomes"], definitions)
    _relate_events(suppression, tables["events"], tables["columns"])
    for row in tables["tokenizations"]:
        suppression.remainder(row["samples"], row["early_timelines_cut_short"])
    suppression.suppress()


def _link_copies(suppression: CellSuppression, count: Count, others: Iterable[Count]) -> None:
    """One number may be printed in several places. Treat any of the others that equals it as a copy."""
    for other in others:
        suppression.adds_up([count], [other])


def _relate_attrition(suppression: CellSuppression, attrition: Rows, columns: Rows) -> dict[str, Count]:
    """Record the sums of the attrition table. Return the size of the cohort and of each split, by column suffix."""
    steps = [attrition[0], *(row for row in attrition if row["removed"] is not None)]
    _link_copies(suppression, steps[0]["admissions"], (row["rows"] for row in columns))
    for before, after in pairwise(steps):
        for count in (before["admissions"], before["patients"], after["removed"]):
            count.is_expendable = True
        suppression.adds_up([before["admissions"]], [after["admissions"], after["removed"]])
        suppression.remainder(before["patients"], after["patients"], secret=after["removed"].is_small)
    for row in attrition:
        _link_copies(suppression, row["admissions"], [row["patients"]])
    splits = [row for row in attrition if row["step"].startswith("Split")]
    for column in ("admissions", "patients"):
        suppression.adds_up([steps[-1][column]], [row[column] for row in splits])
    return {suffix: row["admissions"] for suffix, row in zip(SPLIT_SUFFIXES, [steps[-1], *splits], strict=True)}


def _relate_samples(suppression: CellSuppression, samples: Rows, outcomes: Rows, attrition: Rows) -> None:
    *kinds, total = samples
    suppression.adds_up([total["samples"]], [row["samples"] for row in kinds])
    suppression.adds_up([total["outside"]], [row["outside"] for row in kinds])
    earlier = [row[column] for row in attrition for column in ("admissions", "patients")]
    for row in samples:
        suppression.remainder(row["samples"], row["outside"], secret=False)
        for count in (row["samples"], row["patients"]):
            _link_copies(suppression, count, earlier)
            earlier.append(count)
    # An outcome is labelled at all hours together, or at the discharges.
    at_hours = [row["samples"] for row in kinds if row["time"].startswith("Hour")]
    # Fewer admissions last until each later hour, and the pretraining cohort is one more such count.
    pretrained = [row["admissions"] for row in attrition if row["removed"] is not None][-1]
    for larger, smaller in pairwise(sorted([*at_hours, pretrained], key=lambda count: -count.value)):
        suppression.remainder(larger, smaller)
    for row in outcomes:
        for labelled in (at_hours, *([kind["samples"]] for kind in kinds)):
            suppression.adds_up(labelled, [row["eligible"], row["left_out_early"], row["left_out_unmeasured"]])


def _relate_outcomes(
    suppression: CellSuppression, outcomes: Rows, cohort: Mapping[str, Count], attrition: Rows
) -> None:
    subsets = [row["admissions"] for row in attrition if row["step"].startswith("Of those")]
    for row in outcomes:
        suppression.adds_up([cohort[""]], [row["eligible"], row["left_out_early"], row["left_out_unmeasured"]])
        _link_copies(suppression, row["eligible"], subsets)
        for name in ("eligible", "positive") if row["task"] == "binary" else ("eligible",):
            suppression.adds_up([row[name]], [row[name + suffix] for suffix in SPLIT_SUFFIXES[1:]])
        for suffix in SPLIT_SUFFIXES:
            suppression.remainder(cohort[suffix], row[f"eligible{suffix}"], secret=False)
            if row["task"] == "binary":
                negative_patients = row[f"negative{suffix}_patients"]
                suppression.remainder(row[f"eligible{suffix}"], row[f"positive{suffix}"], patients=negative_patients)
        if not row["left_out_early"].value:
            _link_copies(suppression, row["left_out_unmeasured"], subsets)
    # Outcomes of one concept, such as its peak and its lowest value, share their eligible admissions.
    first_with: dict[tuple[int, ...], dict[str, Any]] = {}
    for row in outcomes:
        first = first_with.setdefault(tuple(row[name].value for name in ELIGIBILITY), row)
        if first is not row:
            for name in ELIGIBILITY:
                suppression.adds_up([first[name]], [row[name]])


def _relate_thresholds(suppression: CellSuppression, outcomes: Rows, definitions: Mapping[str, Outcome]) -> None:
    """Protect the difference between the counts of a threshold outcome and of the same concept's maximum or minimum."""
    # Extremes with the same counts are already known to be equal, so one stands for all.
    extremes: dict[str | None, dict[tuple[int, ...], Count]] = {}
    for row in outcomes:
        if (outcome := definitions[row["outcome"]]).kind in ("max", "min"):
            key = tuple(row[name].value for name in ELIGIBILITY)
            extremes.setdefault(outcome.concept, {}).setdefault(key, row["eligible"])
    for row in outcomes:
        if (outcome := definitions[row["outcome"]]).kind == "threshold" and row["left_out_early"].is_small:
            for concept in dict.fromkeys(outcome.concepts):
                for eligible in extremes.get(concept, {}).values():
                    if eligible.value > row["eligible"].value:
                        suppression.remainder(eligible, row["eligible"])


def _relate_events(suppression: CellSuppression, events: Rows, columns: Rows) -> None:
    joined = [row["events"] for row in events if row["stage"] == JOINING]
    kept = [row["events"] for row in events if row["stage"].startswith("reading") and is_kept(row["reason"])]
    not_in_pilot = [row["events"] for row in events if row["reason"] == SourceReason.NOT_IN_PILOT]
    suppression.adds_up(kept, [*joined, *not_in_pilot])
    suppression.adds_up(kept, [*(row["events"] for row in events if row["stage"] == HISTORIES), *not_in_pilot])
    for source in dict.fromkeys(row["source"] for row in columns):
        of_source = [row for row in columns if row["source"] == source]
        read = [row["events"] for row in events if row["stage"] == f"reading {source}"]
        _link_copies(suppression, of_source[0]["rows"], (row["rows"] for row in of_source[1:]))
        suppression.adds_up([of_source[0]["rows"]], read)
        for row in of_source:
            row["rows"].is_expendable = row["filled"].is_expendable = True
            empty = suppression.remainder(row["rows"], row["filled"], secret=False)
            _link_copies(suppression, empty, [*read, *joined])
            _link_copies(suppression, row["filled"], read)
