"""The metrics and comparisons tables: each trained model's held-out scores, and its paired test against the reference.

These describe the models of one seed. Whether an arm is better over all seeds is decided in `verdicts`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from repbench.config.baselines import BASELINES
from repbench.errors import RepbenchError
from repbench.evaluation.prediction import why_unusable
from repbench.evaluation.resampling import Estimate, Resampler, Swapped, Swaps
from repbench.evaluation.scores import OutcomeScores, with_enough_cases
from repbench.evaluation.tables import Row, build_table
from repbench.io.schemas import (
    COMPARISONS,
    FEW_CASES,
    MACRO,
    METRICS,
    METRICS_BY_TASK,
    by_outcome,
    case_patients,
    in_sample_order,
)


@dataclass(frozen=True)
class ArmResults:
    """The predictions.parquet and probes.csv of one arm and seed."""

    predictions: pl.DataFrame
    probes: pl.DataFrame

    @cached_property
    def predictions_by_outcome(self) -> Mapping[str, pl.DataFrame]:
        return by_outcome(self.predictions)


@dataclass(frozen=True)
class Scored:
    """One arm's estimates on one outcome, by metric. If there are none, the notes say why."""

    rows: pl.DataFrame
    n: int
    notes: list[str]
    cases: int | None = None
    estimates: dict[str, Estimate] = field(default_factory=dict)


def evaluate_experiment(
    experiment: str,
    seed: int,
    arms: Mapping[str, ArmResults],
    reference: str,
    tasks: Mapping[str, str],
    resampler: Resampler,
    unit_column: str,
    seeds: int = 1,
    other_outcomes: int = 0,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The metrics and the comparisons for each outcome, with unadjusted p-values.

    Those are later adjusted over all `seeds` and any `other_outcomes`, which sets how many permutations they need.
    """
    metrics, comparisons = [], []
    outcomes_of_task = Counter(tasks.values())
    n_baselines = sum(arm in BASELINES for arm in arms if arm != reference)
    for outcome, task in tasks.items():
        scorer = _Scorer(task, resampler, unit_column)
        by_arm = {arm: scorer.score(results, outcome) for arm, results in arms.items()}
        for arm, scored in by_arm.items():
            key = {"experiment": experiment, "arm": arm, "seed": seed, "outcome": outcome}
            metrics += [key | row for row in scorer.metric_rows(scored)]
            if arm != reference and reference in arms:
                _check_paired(scored, by_arm[reference], f"{arm} and {reference}", outcome)
                n_arms = n_baselines if arm in BASELINES else len(arms) - 1 - n_baselines
                family = n_arms * (outcomes_of_task[task] + other_outcomes) * seeds
                rows = scorer.comparison_rows(scored, by_arm[reference], family)
                comparisons += [key | {"reference": reference} | row for row in rows]
    return _tables(metrics, comparisons, list(arms))


def macro_averages(
    experiment: str,
    seed: int,
    arms: Mapping[str, ArmResults],
    reference: str,
    outcomes: Sequence[str],
    task: str,
    resampler: Resampler,
    unit_column: str,
    min_cases: int,
    family: int = 1,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The same two tables for the mean over outcomes. Like a verdict, it leaves out those with under `min_cases`."""
    scorer = _Scorer(task, resampler, unit_column)
    by_outcome = {name: {arm: scorer.score(results, name) for arm, results in arms.items()} for name in outcomes}
    headline, scores = METRICS_BY_TASK[task][0], []
    for name, by_arm in by_outcome.items():
        if all(scored.estimates for scored in by_arm.values()):
            estimates = {arm: [scored.estimates[headline]] for arm, scored in by_arm.items()}
            cases = case_patients(by_arm[reference].rows, task)
            scores.append(OutcomeScores.over_seeds(estimates, headline, name, cases, min_cases))
    usable = [by_outcome[each.outcome] for each in with_enough_cases(scores, *arms)]
    references = [by_arm[reference] for by_arm in usable]
    counts = {
        "n": len({unit for scored in references for unit in scored.rows[unit_column]}),
        "cases": min((scored.cases or 0 for scored in references), default=None),
        "case_patients": min((case_patients(scored.rows, task) for scored in references), default=None),
    }
    is_partial = len(usable) < len(outcomes)
    notes = [f"over the {len(usable)} of {len(outcomes)} outcomes with enough cases and a score"] if is_partial else []
    if usable and (fewest := counts["cases"] or 0) < FEW_CASES:
        notes.append(f"{_few_cases_note(fewest)} for one outcome")

    metrics, comparisons = [], []
    for arm in arms:
        pairs = [(by_arm[arm], by_arm[reference]) for by_arm in usable]
        p_values = scorer.p_values(pairs, family) if pairs and arm != reference else {}
        for metric in METRICS_BY_TASK[task]:
            key = {"experiment": experiment, "arm": arm, "seed": seed, "outcome": MACRO, "metric": metric}
            values = [scored.estimates[metric] for scored, _ in pairs]
            metrics.append(key | counts | scorer.macro_cells(metric, values, notes, "value"))
            if arm != reference:
                deltas = [one.estimates[metric].minus(other.estimates[metric]) for one, other in pairs]
                test = {"reference": reference, "p": p_values.get(metric)}
                comparisons.append(key | test | scorer.macro_cells(metric, deltas, notes, "delta"))
    return _tables(metrics, comparisons, list(arms))


@dataclass(frozen=True)
class _Scorer:
    """Makes the table rows for outcomes of one task."""

    task: str
    resampler: Resampler
    unit_column: str

    def score(self, results: ArmResults, outcome: str) -> Scored:
        probe = results.probes.filter(outcome=outcome).row(0, named=True)
        rows = in_sample_order(results.predictions_by_outcome[outcome])
        n, notes = probe["n_held_out"], [probe["note"]] if probe["note"] else []
        if not n and (probe["n_train"] or probe["n_tuning"]):
            return Scored(rows, n, ["the held_out split has no eligible sample"])
        if rows.is_empty():
            return Scored(rows, n, notes)
        labels, is_regression = rows["label"].to_numpy(), self.task == "regression"
        cases = n if is_regression else int(min(labels.sum(), n - labels.sum()))
        if reason := why_unusable(labels, not is_regression):
            return Scored(rows, n, [f"the held_out split has {reason}"], cases)
        units = self.resampler.units(rows[self.unit_column].to_numpy())
        estimates = self.resampler.estimates(self.task, labels, rows["prediction"].to_numpy(), units)
        if cases < FEW_CASES:
            notes.insert(0, _few_cases_note(cases))
        return Scored(rows, n, notes, cases, estimates)

    def metric_rows(self, scored: Scored) -> Iterator[Row]:
        patients = None if scored.cases is None else case_patients(scored.rows, self.task)
        for metric in METRICS_BY_TASK[self.task]:
            cells = self._cells(metric, scored.estimates.get(metric), scored.notes, "value")
            yield {"metric": metric, "n": scored.n, "cases": scored.cases, "case_patients": patients, **cells}

    def comparison_rows(self, scored: Scored, reference: Scored, family: int) -> Iterator[Row]:
        if not (scored.estimates and reference.estimates):
            reason = "; ".join((reference if scored.estimates else scored).notes)
            yield from ({"metric": metric, "note": reason} for metric in METRICS_BY_TASK[self.task])
            return
        p_values, notes = self.p_values([(scored, reference)], family), [*scored.notes, *reference.notes]
        for metric in METRICS_BY_TASK[self.task]:
            delta = scored.estimates[metric].minus(reference.estimates[metric])
            yield {"metric": metric, "p": p_values[metric], **self._cells(metric, delta, notes, "delta")}

    def macro_cells(self, metric: str, by_outcome: Sequence[Estimate], notes: Sequence[str], column: str) -> Row:
        if not by_outcome:
            return {"note": "no outcome has enough held-out cases and a score"}
        cells = self._cells(metric, Estimate.mean(by_outcome), notes, column)
        if undefined := sum(np.isnan(estimate.value) for estimate in by_outcome):
            cells["note"] += f" for {undefined} of {len(by_outcome)} outcomes"
        return cells

    def p_values(self, pairs: Sequence[tuple[Scored, Scored]], family: int) -> dict[str, float]:
        """The paired test of the mean over outcomes. A unit's predictions are swapped for all of them at once."""
        arguments = []
        for one, other in pairs:
            first, second = one.rows["prediction"].to_numpy(), other.rows["prediction"].to_numpy()
            units = self.resampler.units(one.rows[self.unit_column].to_numpy())
            arguments.append((self.task, one.rows["label"].to_numpy(), first, second, units))

        def mean_metrics(swaps: Swaps) -> Swapped:
            results = [self.resampler.swapped(*of_outcome, swaps) for of_outcome in arguments]
            means = {metric: np.mean([result[metric] for result in results], axis=0) for metric in results[0]}
            return {metric: (first, second) for metric, (first, second) in means.items()}

        return self.resampler.p_values(mean_metrics, family)

    def _cells(self, metric: str, estimate: Estimate | None, notes: Sequence[str], column: str) -> Row:
        """The estimate under `column`, its interval and the note."""
        cells = {}
        if estimate is not None:
            cells = self.resampler.columns(estimate, column, "ci")
            notes = [*notes, *_undefined_note(metric, estimate, has_interval=not np.isnan(cells["ci_low"]))]
        return {**cells, "note": "; ".join(dict.fromkeys(notes)) or None}


def _check_paired(scored: Scored, reference: Scored, arms: str, outcome: str) -> None:
    is_tested = scored.estimates and reference.estimates
    if is_tested and not scored.rows.drop("prediction").equals(reference.rows.drop("prediction")):
        raise RepbenchError(
            f"The predictions of {arms} for {outcome} differ in their samples or labels, so they can't be paired. "
            "Delete both arms' predictions.parquet and run again."
        )


def _few_cases_note(cases: int) -> str:
    return f"rests on only {cases} {'case' if cases == 1 else 'cases'}"


def _undefined_note(metric: str, estimate: Estimate, has_interval: bool) -> list[str]:
    undefined, total = int(np.isnan(estimate.resampled).sum()), len(estimate.resampled)
    if np.isnan(estimate.value):
        cause = "no prediction reaches the threshold" if metric == "precision" else "the predictions are all the same"
        return [f"undefined: {cause}"]
    if not has_interval:
        return [f"no interval: undefined in {undefined} of {total} resamples"]
    return [f"the interval leaves out {undefined} of {total} resamples in which it is undefined"] if undefined else []


def _tables(metrics: list[Row], comparisons: list[Row], arms: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    arm_order = pl.col("arm").cast(pl.Enum(arms))
    return (
        build_table(METRICS, metrics).sort(arm_order, maintain_order=True),
        build_table(COMPARISONS, comparisons).sort(arm_order, maintain_order=True),
    )
