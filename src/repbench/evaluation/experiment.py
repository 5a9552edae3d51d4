"""Score one experiment's arms on the held-out split, and compare each trained model with the reference's."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from repbench.config.settings import BASELINES
from repbench.errors import RepbenchError
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.io.schemas import COMPARISONS, FEW_CASES, METRICS, METRICS_OF_TASK, by_outcome, case_patients

UNDEFINED = Estimate(np.nan, np.array([np.nan]))


@dataclass(frozen=True)
class ArmResults:
    predictions: pl.DataFrame
    probes: pl.DataFrame

    @cached_property
    def predictions_of(self) -> Mapping[str, pl.DataFrame]:
        return by_outcome(self.predictions)


@dataclass(frozen=True)
class Scored:
    """One arm on one outcome. Without estimates, the notes say why."""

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
    """The rows of the metrics and comparisons tables. The latter's p-values are not yet adjusted.

    They will be, together with those of all `seeds` and of any `other_outcomes`.
    """
    metrics, comparisons = [], []
    outcomes_of, arms_of = Counter(tasks.values()), Counter(arm in BASELINES for arm in arms if arm != reference)
    for outcome, task in tasks.items():
        scored = {arm: score(results, outcome, task, resampler, unit_column) for arm, results in arms.items()}
        for arm, own in scored.items():
            key = {"experiment": experiment, "arm": arm, "seed": seed, "outcome": outcome}
            metrics += [key | row for row in _metric_rows(own, task, resampler)]
            if arm != reference and reference in scored:
                if own.estimates and scored[reference].estimates:
                    _check_paired(own, scored[reference], f"{arm} and {reference}", outcome)
                family = arms_of[arm in BASELINES] * (outcomes_of[task] + other_outcomes) * seeds
                rows = _comparison_rows(own, scored[reference], task, resampler, unit_column, family)
                comparisons += [key | {"reference": reference} | row for row in rows]
    return table_of(metrics, METRICS, list(arms)), table_of(comparisons, COMPARISONS, list(arms))


def score(results: ArmResults, outcome: str, task: str, resampler: Resampler, unit_column: str) -> Scored:
    probe = results.probes.filter(outcome=outcome).row(0, named=True)
    rows = results.predictions_of[outcome].sort("admission_id")
    n, notes = probe["n_held_out"], [probe["note"]] if probe["note"] else []
    if not n and (probe["n_train"] or probe["n_tuning"]):
        return Scored(rows, n, ["the held_out split has no eligible admission"])
    if rows.is_empty():
        return Scored(rows, n, notes)
    labels = rows["label"].to_numpy()
    cases = int(min(labels.sum(), n - labels.sum())) if task != "regression" else n
    if labels.min() == labels.max():
        return Scored(rows, n, [f"the held_out split has one {'value' if task == 'regression' else 'class'}"], cases)
    if cases < FEW_CASES:
        notes.insert(0, f"rests on only {cases} {'case' if cases == 1 else 'cases'}")
    units = resampler.units(rows[unit_column].to_numpy())
    return Scored(rows, n, notes, cases, resampler.estimates(task, labels, rows["prediction"].to_numpy(), units))


def _check_paired(own: Scored, reference: Scored, arms: str, outcome: str) -> None:
    if not own.rows.drop("prediction").equals(reference.rows.drop("prediction")):
        raise RepbenchError(
            f"The predictions of {arms} for {outcome} differ in their admissions or labels, so they can't be paired. "
            "Delete both arms' predictions.parquet and run again."
        )


def _metric_rows(own: Scored, task: str, resampler: Resampler) -> Iterator[dict[str, Any]]:
    patients = None if own.cases is None else case_patients(own.rows, task)
    for metric in METRICS_OF_TASK[task]:
        estimate = own.estimates.get(metric, UNDEFINED)
        low, high = resampler.interval(estimate)
        notes = [*own.notes, *(caveats(metric, estimate, low) if own.estimates else ())]
        row = {"value": estimate.value, "ci_low": low, "ci_high": high, "note": "; ".join(notes) or None}
        yield {"metric": metric, "n": own.n, "cases": own.cases, "case_patients": patients, **row}


def _comparison_rows(
    own: Scored, reference: Scored, task: str, resampler: Resampler, unit_column: str, family: int
) -> Iterator[dict[str, Any]]:
    if not (own.estimates and reference.estimates):
        reason = "; ".join((reference if own.estimates else own).notes)
        yield from ({"metric": metric, "note": reason} for metric in METRICS_OF_TASK[task])
        return
    labels, units = own.rows["label"].to_numpy(), resampler.units(own.rows[unit_column].to_numpy())
    predictions = own.rows["prediction"].to_numpy(), reference.rows["prediction"].to_numpy()
    p_values = resampler.paired_p_values(task, labels, *predictions, units, family)
    for metric in METRICS_OF_TASK[task]:
        delta = own.estimates[metric].minus(reference.estimates[metric])
        low, high = resampler.interval(delta)
        note = "; ".join(dict.fromkeys([*own.notes, *reference.notes, *caveats(metric, delta, low)])) or None
        yield {
            "metric": metric,
            "delta": delta.value,
            "ci_low": low,
            "ci_high": high,
            "p": p_values[metric],
            "note": note,
        }


def caveats(metric: str, estimate: Estimate, low: float) -> list[str]:
    undefined, total = int(np.isnan(estimate.resampled).sum()), len(estimate.resampled)
    if np.isnan(estimate.value):
        cause = "no prediction reaches the threshold" if metric == "precision" else "the predictions are all the same"
        return [f"undefined: {cause}"]
    if np.isnan(low):
        return [f"no interval: undefined in {undefined} of {total} resamples"]
    return [f"the interval leaves out {undefined} of {total} resamples in which it is undefined"] if undefined else []


def table_of(rows: list[dict[str, Any]], schema: Mapping[str, type[pl.DataType]], arms: list[str]) -> pl.DataFrame:
    table = pl.DataFrame(rows, schema=dict(schema)).fill_nan(None)
    return table.sort(pl.col("arm").cast(pl.Enum(arms)), maintain_order=True)
