"""Mean scores along one axis at a time, with intervals and tests from draws that all arms and outcomes share."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from repbench.analysis.matching import Contrast, axis_title, contrasts
from repbench.analysis.tables import table_of
from repbench.config.arms import Arm
from repbench.errors import RepbenchError
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Array, Estimate, Resampler, p_of_gaps
from repbench.evaluation.schemas import HEADLINE_OF_TASK


class OutcomeScores(NamedTuple):
    metric: str
    is_thin: bool
    by_arm: dict[str, Estimate]
    gaps: Callable[[str, str], Array]  # One arm's lead over another, as observed and under each swap.


def outcome_scores(
    predictions: Mapping[str, Sequence[pl.DataFrame]],
    tasks: Mapping[str, str],
    resampler: Resampler,
    unit_column: str,
    thin_below: int,
) -> Iterator[OutcomeScores]:
    """The outcomes that every arm predicts. `predictions` holds a frame for each seed, and seeds are averaged."""
    for outcome, task in tasks.items():
        rows = {
            arm: [frame.filter(outcome=outcome).sort("admission_id") for frame in frames]
            for arm, frames in predictions.items()
        }
        if any(own["label"].n_unique() < 2 for frames in rows.values() for own in frames):
            continue
        yield _scored(rows, task, resampler, unit_column, thin_below)


def _scored(
    rows: Mapping[str, Sequence[pl.DataFrame]], task: str, resampler: Resampler, unit_column: str, thin_below: int
) -> OutcomeScores:
    metric, first = HEADLINE_OF_TASK[task], next(iter(rows.values()))[0]
    if not all(own.drop("prediction").equals(first.drop("prediction")) for frames in rows.values() for own in frames):
        raise RepbenchError(
            f"The predictions for {first['outcome'][0]} differ in their admissions or labels between arms or seeds. "
            "Delete the experiment's predictions.parquet files and run again."
        )
    labels, units = first["label"].to_numpy(), resampler.units(first[unit_column].to_numpy())
    scores = {arm: [own["prediction"].to_numpy() for own in frames] for arm, frames in rows.items()}

    @cache
    def gaps(arm: str, other: str) -> Array:
        pairs = zip(scores[arm], scores[other], strict=True)
        return np.mean([resampler.rank_gaps(task, labels, *pair, units)[metric] for pair in pairs], axis=0)

    by_arm = {
        arm: Estimate.mean(resampler.rank_estimates(task, labels, own, units)[metric] for own in of_seeds)
        for arm, of_seeds in scores.items()
    }
    cases = min(labels.sum(), len(labels) - labels.sum()) if task == "binary" else len(labels)
    return OutcomeScores(metric, bool(cases < thin_below), by_arm, gaps)


def axis_means(
    scores: Sequence[OutcomeScores],
    arms: Mapping[str, Arm],
    reference: str,
    resampler: Resampler,
    with_thin: bool,
    tasks: Collection[str] = tuple(HEADLINE_OF_TASK),
) -> pl.DataFrame:
    """Each level is also set against the reference's level. The last axis, `arm`, takes the arms one by one."""
    usable = [whole for own in scores if (with_thin or not own.is_thin) and (whole := _without_gaps(own))]
    rows: list[dict[str, Any]] = []
    for contrast in [*contrasts(arms), Contrast("arm", {name: [name] for name in arms}, [])]:
        baseline = next((level for level, names in contrast.levels.items() if reference in names), None)
        for metric in (metric for task, metric in HEADLINE_OF_TASK.items() if task in tasks):
            own = [each for each in usable if each.metric == metric]
            rows += _rows(contrast, baseline or next(iter(contrast.levels)), metric, own, resampler)
    table = table_of("axes", rows)
    # The arms one by one ask the axes' questions again, so they are a family of their own.
    families = table.with_columns(experiment=pl.col("axis") == "arm", outcome=pl.lit("mean"))
    return with_adjusted_p(families).select(table.columns)


def _without_gaps(scores: OutcomeScores) -> OutcomeScores | None:
    """A resample with no case borrows this outcome from one that has some, so each mean is of the same outcomes."""
    undefined = np.isnan(Estimate.mean(scores.by_arm.values()).resampled)
    if undefined.mean() > 0.5 or any(np.isnan(estimate.value) for estimate in scores.by_arm.values()):
        return None
    taken = np.arange(len(undefined))
    taken[undefined] = taken[~undefined][: undefined.sum()]
    return scores._replace(by_arm={arm: Estimate(e.value, e.resampled[taken]) for arm, e in scores.by_arm.items()})


def _rows(
    contrast: Contrast, baseline: str, metric: str, scores: Sequence[OutcomeScores], resampler: Resampler
) -> Iterator[dict[str, Any]]:
    def mean_at(level: str) -> Estimate:
        return Estimate.mean(own.by_arm[arm] for own in scores for arm in contrast.levels[level])

    companions = " and ".join(axis_title(axis).lower() for axis in contrast.also_differs)
    notes = [f"the levels also differ in {companions}"] if companions else []
    notes += [f"this axis leaves out {', '.join(contrast.left_out)}"] if contrast.left_out else []
    for level, names in contrast.levels.items():
        row: dict[str, Any] = {
            "axis": contrast.axis,
            "level": level,
            "baseline": baseline,
            "metric": metric,
            "arms": " ".join(names),
            "outcomes": len(scores),
            "thin_outcomes": sum(own.is_thin for own in scores),
            "note": "; ".join(notes) or None,
        }
        if not scores:
            yield row | {"note": "no outcome has enough held-out cases and a score in every arm"}
            continue
        mean = mean_at(level)
        row["value"], row["ci_low"], row["ci_high"] = mean.value, *resampler.interval(mean)
        if level != baseline:
            delta = mean.minus(mean_at(baseline))
            row["delta"], row["delta_low"], row["delta_high"] = delta.value, *resampler.interval(delta)
            pairs = list(zip(names, contrast.levels[baseline], strict=True))
            row["p"] = p_of_gaps(np.mean([own.gaps(*pair) for own in scores for pair in pairs], axis=0))
        yield row
