"""Each arm's headline score on each outcome, under resamples that all arms and outcomes share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from repbench.errors import RepbenchError
from repbench.evaluation.resampling import Array, Estimate, Resampler
from repbench.io.schemas import HEADLINE_OF_TASK, by_outcome, case_patients


class OutcomeScores(NamedTuple):
    metric: str
    too_few_cases: bool  # Too few patients for a verdict, or to enter a mean.
    by_arm: dict[str, Estimate]
    outcome: str
    by_seed: Mapping[str, Array]
    cases: int  # In patients.


def outcome_scores(
    predictions: Mapping[str, Sequence[pl.DataFrame]],
    tasks: Mapping[str, str],
    resampler: Resampler,
    unit_column: str,
    min_cases: int,
) -> Iterator[OutcomeScores]:
    """The outcomes that every arm predicts. `predictions` holds a frame for each seed, and seeds are averaged."""
    parts = {arm: [by_outcome(frame) for frame in frames] for arm, frames in predictions.items()}
    for outcome, task in tasks.items():
        rows = {
            arm: [own[outcome].sort("admission_id", "subject_id") for own in of_seeds]
            for arm, of_seeds in parts.items()
        }
        if any(own["label"].n_unique() < 2 for frames in rows.values() for own in frames):
            continue
        yield _scored(rows, task, resampler, unit_column, min_cases)


def _scored(
    rows: Mapping[str, Sequence[pl.DataFrame]], task: str, resampler: Resampler, unit_column: str, min_cases: int
) -> OutcomeScores:
    metric, first = HEADLINE_OF_TASK[task], next(iter(rows.values()))[0]
    if not all(own.drop("prediction").equals(first.drop("prediction")) for frames in rows.values() for own in frames):
        raise RepbenchError(
            f"The predictions for {first['outcome'][0]} differ in their admissions or labels between arms or seeds. "
            "Delete the experiment's predictions.parquet files and run again."
        )
    labels, units = first["label"].to_numpy(), resampler.units(first[unit_column].to_numpy())
    scores = {arm: [own["prediction"].to_numpy() for own in frames] for arm, frames in rows.items()}

    estimates = {
        arm: [resampler.rank_estimates(task, labels, own, units)[metric] for own in of_seeds]
        for arm, of_seeds in scores.items()
    }
    by_arm = {arm: Estimate.mean(own) for arm, own in estimates.items()}
    by_seed = {arm: np.array([each.value for each in own]) for arm, own in estimates.items()}
    cases = case_patients(first, task)
    return OutcomeScores(metric, cases < min_cases, by_arm, first["outcome"][0], by_seed, cases)


def without_gaps(scores: OutcomeScores) -> OutcomeScores | None:
    """A resample with no case borrows this outcome from one that has some, so each mean is of the same outcomes."""
    undefined = np.isnan(Estimate.mean(scores.by_arm.values()).resampled)
    if undefined.mean() > 0.5 or any(np.isnan(estimate.value) for estimate in scores.by_arm.values()):
        return None
    taken = np.arange(len(undefined))
    taken[undefined] = taken[~undefined][: undefined.sum()]
    return scores._replace(by_arm={arm: Estimate(e.value, e.resampled[taken]) for arm, e in scores.by_arm.items()})


def with_enough_cases(scores: Iterable[OutcomeScores], *arms: str) -> list[OutcomeScores]:
    """The outcomes with enough cases that these arms can all score, ready to be averaged."""
    narrowed = (own._replace(by_arm={arm: own.by_arm[arm] for arm in arms}) for own in scores if not own.too_few_cases)
    return [whole for own in narrowed if (whole := without_gaps(own))]


def mean_score(scores: Iterable[OutcomeScores], *arms: str) -> Estimate:
    return Estimate.mean(own.by_arm[arm] for own in scores for arm in arms)
