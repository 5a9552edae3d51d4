"""Each arm's headline score on each outcome, and the mean over outcomes that verdicts and figures report.

That mean is `mean_over_outcomes(with_enough_cases(scores, *arms), arm)`: unweighted, over the outcomes that have
enough cases and that all the arms being compared can score, and taken within each resample.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from repbench.errors import RepbenchError
from repbench.evaluation.prediction import Array
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.io.schemas import MAIN_METRIC_BY_TASK, by_outcome, case_patients, in_sample_order


class OutcomeScores(NamedTuple):
    """All arms' scores on one outcome."""

    metric: str
    too_few_cases: bool  # For a verdict, or to enter a mean.
    by_arm: dict[str, Estimate]  # The mean over seeds.
    outcome: str
    by_seed: Mapping[str, Array]  # By arm, the observed score of each seed.
    cases: int  # In patients.

    @classmethod
    def over_seeds(
        cls, estimates: Mapping[str, Sequence[Estimate]], metric: str, outcome: str, cases: int, min_cases: int
    ) -> Self:
        """From each arm's `estimates`, one for each seed."""
        by_arm = {arm: Estimate.mean(seeds) for arm, seeds in estimates.items()}
        by_seed = {arm: np.array([each.value for each in seeds]) for arm, seeds in estimates.items()}
        return cls(metric, cases < min_cases, by_arm, outcome, by_seed, cases)


def outcome_scores(
    predictions: Mapping[str, Sequence[pl.DataFrame]],
    tasks: Mapping[str, str],
    resampler: Resampler,
    unit_column: str,
    min_cases: int,
) -> Iterator[OutcomeScores]:
    """Score the outcomes that every arm predicts. `predictions` holds each arm's frames, one for each seed."""
    split = {arm: [by_outcome(frame) for frame in frames] for arm, frames in predictions.items()}
    for outcome, task in tasks.items():
        rows = {arm: [in_sample_order(seed[outcome]) for seed in split[arm]] for arm in split}
        frames = [frame for by_seed in rows.values() for frame in by_seed]
        if any(frame["label"].n_unique() < 2 for frame in frames):
            continue
        labelled = frames[0].drop("prediction")
        if not all(frame.drop("prediction").equals(labelled) for frame in frames):
            raise RepbenchError(
                f"The predictions for {outcome} differ in their samples or labels between arms or seeds. "
                "Delete the experiment's predictions.parquet files and run again."
            )
        metric, cases = MAIN_METRIC_BY_TASK[task], case_patients(labelled, task)
        labels, units = labelled["label"].to_numpy(), resampler.units(labelled[unit_column].to_numpy())
        estimates = {
            arm: [resampler.rank_estimates(task, labels, run["prediction"].to_numpy(), units)[metric] for run in runs]
            for arm, runs in rows.items()
        }
        yield OutcomeScores.over_seeds(estimates, metric, outcome, cases, min_cases)


def fill_undefined_resamples(scores: OutcomeScores) -> OutcomeScores | None:
    """Replace each resample in which a score is undefined by one in which none is, or None if most are undefined.

    The mean in every resample is then over the same outcomes.
    """
    is_undefined = np.isnan(Estimate.mean(scores.by_arm.values()).resampled)
    if is_undefined.mean() > 0.5 or any(np.isnan(estimate.value) for estimate in scores.by_arm.values()):
        return None
    taken = np.arange(len(is_undefined))
    taken[is_undefined] = taken[~is_undefined][: is_undefined.sum()]
    by_arm = {arm: Estimate(value, resampled[taken]) for arm, (value, resampled) in scores.by_arm.items()}
    return scores._replace(by_arm=by_arm)


def with_enough_cases(scores: Iterable[OutcomeScores], *arms: str) -> list[OutcomeScores]:
    """The outcomes that enter a mean for these arms: those with enough cases that all of them can score."""
    enough = (outcome for outcome in scores if not outcome.too_few_cases)
    narrowed = (outcome._replace(by_arm={arm: outcome.by_arm[arm] for arm in arms}) for outcome in enough)
    return [outcome for outcome in map(fill_undefined_resamples, narrowed) if outcome]


def mean_over_outcomes(scores: Iterable[OutcomeScores], *arms: str) -> Estimate:
    """The mean over these outcomes, and over the arms if there are several."""
    return Estimate.mean(outcome.by_arm[arm] for outcome in scores for arm in arms)
