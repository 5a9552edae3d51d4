"""The macro average of an arm's scores over outcomes, with its interval and its paired test."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from repbench.evaluation.experiment import ArmResults, Scored, caveats, score, table_of
from repbench.evaluation.resampling import Estimate, Resampler, Swapped, Swaps
from repbench.io.schemas import COMPARISONS, FEW_CASES, MACRO, METRICS, METRICS_OF_TASK, case_patients


def macro_averages(
    experiment: str,
    seed: int,
    arms: Mapping[str, ArmResults],
    reference: str,
    outcomes: Sequence[str],
    task: str,
    resampler: Resampler,
    unit_column: str,
    family: int = 1,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows like those of `evaluate_experiment`. Each mean is over the outcomes that every arm can score."""
    scored = {
        arm: [score(results, outcome, task, resampler, unit_column) for outcome in outcomes]
        for arm, results in arms.items()
    }
    usable = [all(own.estimates for own in of_outcome) for of_outcome in zip(*scored.values(), strict=True)]
    scored = {
        arm: [own for own, is_usable in zip(all_, usable, strict=True) if is_usable] for arm, all_ in scored.items()
    }
    notes = [] if all(usable) else [f"over the {sum(usable)} of {len(usable)} outcomes that can be scored"]
    cases = min((own.cases or 0 for own in scored[reference]), default=None)
    if cases is not None and cases < FEW_CASES:
        notes.insert(0, f"rests on only {cases} {'case' if cases == 1 else 'cases'} for one outcome")
    patients = min((case_patients(own.rows, task) for own in scored[reference]), default=None)
    n = len({unit for own in scored[reference] for unit in own.rows[unit_column]})

    def described(metric: str, parts: Sequence[Estimate], column: str) -> dict[str, Any]:
        if not parts:
            return {"metric": metric, "note": "no outcome can be scored"}
        mean = Estimate.mean(parts)
        low, high = resampler.interval(mean) if np.isfinite(mean.value) else (np.nan, np.nan)
        own_notes = caveats(metric, mean, low)
        if undefined := sum(np.isnan(part.value) for part in parts):
            own_notes = [f"{own_notes[0]} for {undefined} of {len(parts)} outcomes"]
        note = "; ".join([*notes, *own_notes]) or None
        return {"metric": metric, column: mean.value, "ci_low": low, "ci_high": high, "note": note}

    metrics, comparisons = [], []
    for arm, own in scored.items():
        key = {"experiment": experiment, "arm": arm, "seed": seed, "outcome": MACRO}
        pairs = list(zip(own, scored[reference], strict=True)) if arm != reference else []
        p = resampler.p_values(partial(_swapped, pairs, task, resampler, unit_column), family) if pairs else {}
        for metric in METRICS_OF_TASK[task]:
            row = described(metric, [each.estimates[metric] for each in own], "value")
            metrics.append({**key, **row, "n": n, "cases": cases, "case_patients": patients})
            if arm != reference:
                deltas = [one.estimates[metric].minus(other.estimates[metric]) for one, other in pairs]
                comparisons.append(
                    {**key, **described(metric, deltas, "delta"), "reference": reference, "p": p.get(metric)}
                )
    return table_of(metrics, METRICS, list(arms)), table_of(comparisons, COMPARISONS, list(arms))


def _swapped(
    pairs: Sequence[tuple[Scored, Scored]], task: str, resampler: Resampler, unit_column: str, swaps: Swaps
) -> Swapped:
    """A patient's predictions are swapped for all outcomes at once."""
    each = []
    for one, other in pairs:
        labels, first, second = one.rows["label"], one.rows["prediction"], other.rows["prediction"]
        units = resampler.units(one.rows[unit_column].to_numpy())
        each.append(resampler.swapped(task, labels.to_numpy(), first.to_numpy(), second.to_numpy(), units, swaps))
    means = {metric: np.mean([own[metric] for own in each], axis=0) for metric in each[0]}
    return {metric: (both[0], both[1]) for metric, both in means.items()}
