"""Score the held-out samples by sex, age, race and insurance, and test the chosen arm within each group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from repbench.config.patterns import UNKNOWN
from repbench.evaluation.prediction import Array
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.scores import OutcomeScores, with_enough_cases
from repbench.evaluation.tables import Row
from repbench.evaluation.terms import BETTER, EQUIVALENT, FAILS, HOLDS, UNDETERMINED, UNTRAINED, WORSE
from repbench.evaluation.verdicts import Comparison, compare_arms, lead_columns, with_verdicts
from repbench.io.schemas import (
    FEW_CASES,
    MAIN_METRIC_BY_TASK,
    METRICS_BY_TASK,
    by_outcome,
    case_patients,
    in_sample_order,
)

ATTRIBUTES = ("sex", "age", "race", "insurance")
AGE_BANDS = {"under 18": 0, "18 to 44": 18, "45 to 64": 45, "65 to 79": 65, "80 and over": 80}  # With the lowest age.
NOT_KNOWN, SMALL_GROUPS = "not known", "smaller groups together"


class Group(NamedTuple):
    attribute: str
    group: str


class _Cell(NamedTuple):
    """One group's labels of one outcome."""

    is_member: Array
    members: pl.DataFrame
    case_patients: int
    is_scored: bool


def subgroups(samples: pl.DataFrame, min_count: int) -> dict[Group, pl.Series]:
    """The ids of each group's samples. A group of fewer than `min_count` patients is not named."""
    band = pl.coalesce(pl.when(pl.col("age") >= low).then(pl.lit(name)) for name, low in reversed(AGE_BANDS.items()))
    groups = {}
    for attribute in ATTRIBUTES:
        rows = samples.select("sample_id", "subject_id", "age", group=band if attribute == "age" else attribute)
        group = pl.col("group")
        rows = rows.with_columns(group.replace(UNKNOWN, NOT_KNOWN).fill_null(NOT_KNOWN))
        if (rows["group"] == NOT_KNOWN).all():
            continue
        is_named = pl.n_unique("subject_id").over(group) >= min_count
        rows = rows.with_columns(pl.when(is_named).then(group).otherwise(pl.lit(SMALL_GROUPS)))
        rows = rows.sort(group.is_in([SMALL_GROUPS, NOT_KNOWN]), "age" if attribute == "age" else group, group)
        for (name,), members in rows.group_by(group, maintain_order=True):
            groups[Group(attribute, str(name))] = members["sample_id"]
    return groups


@dataclass(frozen=True)
class GroupScorer:
    """Scores every arm and seed within groups of the held-out samples."""

    groups: Mapping[Group, pl.Series]
    resampler: Resampler
    unit_column: str
    min_count: int

    def score(
        self, predictions: Mapping[str, Mapping[int, pl.DataFrame]], tasks: Mapping[str, str]
    ) -> tuple[list[Row], dict[Group, list[OutcomeScores]]]:
        """The rows of `subgroups.csv`, and each group's scores of the outcomes that all arms predict."""
        runs = {(arm, seed): by_outcome(frame) for arm in predictions for seed, frame in predictions[arm].items()}
        rows, scores = [], {group: list[OutcomeScores]() for group in self.groups}
        for outcome, task in tasks.items():
            frames = {run: in_sample_order(each[outcome]) for run, each in runs.items() if len(each[outcome])}
            for group, cell, masks_counts in self._cells(next(iter(frames.values()), None), task):
                estimates = {run: self._estimates(frames[run], cell, task) for run in frames if cell.is_scored}
                for arm, seed in frames:
                    key = {"arm": arm, "seed": seed, "outcome": outcome, **group._asdict()}
                    rows += [key | row for row in self._rows(cell, masks_counts, task, estimates.get((arm, seed)))]
                if len(estimates) == len(runs):
                    metric, cases = MAIN_METRIC_BY_TASK[task], cell.case_patients
                    by_arm = {arm: [estimates[arm, seed][metric] for seed in predictions[arm]] for arm in predictions}
                    scores[group].append(OutcomeScores.over_seeds(by_arm, metric, outcome, cases, FEW_CASES))
        return rows, scores

    def _cells(self, labelled: pl.DataFrame | None, task: str) -> Iterator[tuple[Group, _Cell, bool]]:
        """Each group's part of one outcome, and whether its counts would give away those of a small group."""
        if labelled is None:
            return
        cells = {}
        for group, ids in self.groups.items():
            is_member = labelled["sample_id"].is_in(ids.implode()).to_numpy()
            if len(members := labelled.filter(is_member)):
                cases = case_patients(members, task)
                is_scored = cases >= self.min_count and members["label"].n_unique() > 1
                cells[group] = _Cell(is_member, members, cases, is_scored)
        small = {group.attribute for group, cell in cells.items() if cell.case_patients < self.min_count}
        yield from ((group, cell, group.attribute in small) for group, cell in cells.items())

    def _estimates(self, frame: pl.DataFrame, cell: _Cell, task: str) -> dict[str, Estimate]:
        units = self.resampler.units(cell.members[self.unit_column].to_numpy())
        predicted = frame["prediction"].to_numpy()[cell.is_member]
        return self.resampler.estimates(task, cell.members["label"].to_numpy(), predicted, units)

    def _rows(
        self, cell: _Cell, masks_counts: bool, task: str, estimates: Mapping[str, Estimate] | None
    ) -> Iterator[Row]:
        size, positives = len(cell.members), int(cell.members["label"].sum())
        cases = size if task == "regression" else min(positives, size - positives)
        row: Row = {} if masks_counts else {"n": size, "cases": cases, "case_patients": cell.case_patients}
        if cell.case_patients < self.min_count:
            row["note"] = f"the cases of fewer than {self.min_count} patients"
        elif not estimates:
            row["note"] = "every label is the same"
        elif cell.case_patients < FEW_CASES:
            row["note"] = f"rests on fewer than {FEW_CASES} cases"
        for metric in METRICS_BY_TASK[task]:
            yield row | {"metric": metric} | (self.resampler.columns(estimates[metric]) if estimates else {})


def check_recommendation(
    scores: Mapping[Group, Sequence[OutcomeScores]],
    chosen: str,
    rivals: Sequence[str],
    arms: Sequence[str],
    resampler: Resampler,
) -> Iterator[Row]:
    """A row for each group. The choice holds where it beats `untrained`, and none of its `rivals` is shown to beat it.

    The tests against `untrained` are adjusted over the groups, and those against rivals over the groups and rivals.
    """
    comparisons = []
    for group, of_group in scores.items():
        others = [name for name in (UNTRAINED, *rivals) if of_group and name in of_group[0].by_arm]
        if not (usable := with_enough_cases(of_group, chosen, *others)):
            continue
        for other in others:
            row, difference = compare_arms([chosen], [other], usable, arms, resampler)
            comparisons.append(Comparison(row | {"group": group, "other": other}, other == UNTRAINED, difference))
    tests = list(with_verdicts(comparisons, resampler.settings))
    for group in scores:
        of_others = {test["other"]: test for test in tests if test["group"] == group}
        yield {**group._asdict(), "arm": chosen, **_standing(of_others)}


def _standing(tests: dict[str, Row]) -> Row:
    if not tests:
        return {"recommendation": UNDETERMINED, "note": "no outcome has enough held-out cases"}
    row = {name: next(iter(tests.values())).get(name) for name in ("outcomes", "value", "note")}
    untrained = tests.pop(UNTRAINED, {})
    rival = min(tests.values(), key=lambda test: (test["verdict"] != WORSE, test["delta"]), default={})
    row |= lead_columns("untrained", untrained) | lead_columns("rival", rival)
    fails = rival.get("verdict") == WORSE or untrained.get("verdict") in (WORSE, EQUIVALENT)
    standing = FAILS if fails else HOLDS if untrained.get("verdict") == BETTER else UNDETERMINED
    return row | {"rival": rival.get("other"), "recommendation": standing}
