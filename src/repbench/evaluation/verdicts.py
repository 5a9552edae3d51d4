"""Decide whether an arm is better than another, worse, or equivalent. The test itself is in `banerjee`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from repbench.config.baselines import BASELINES
from repbench.config.settings import OVERALL, Statistics
from repbench.evaluation.banerjee import Difference, bonferroni_level, seed_variances
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_over_outcomes, with_enough_cases
from repbench.evaluation.tables import VERDICTS, Row, build_table
from repbench.evaluation.terms import BETTER, EQUIVALENT, ONE_SEED, UNDETERMINED, WORSE
from repbench.io.schemas import MAIN_METRIC_BY_TASK


class Comparison(NamedTuple):
    """A row of the verdicts table that awaits its verdict, which depends on the size of its family."""

    row: Row
    family: Hashable  # Comparisons with equal families are adjusted together.
    difference: Difference | None = None  # None with one seed, or without a score.


def compare_arms(
    first: Sequence[str],
    second: Sequence[str],
    scores: Sequence[OutcomeScores],
    arms: Sequence[str],
    resampler: Resampler,
) -> tuple[Row, Difference | None]:
    """The mean score of the `first` arms minus that of the `second`, with the seed variance pooled over `arms`."""
    mean, reference_mean = mean_over_outcomes(scores, *first), mean_over_outcomes(scores, *second)
    by_seed = {arm: np.mean([outcome.by_seed[arm] for outcome in scores], axis=0) for arm in {*first, *second, *arms}}
    delta, seeds = mean.minus(reference_mean), len(by_seed[first[0]])
    row: Row = {"seeds": seeds, "outcomes": len(scores), "value": mean.value, "reference_value": reference_mean.value}
    row |= resampler.columns(delta, "delta", "patients")
    if seeds == 1:
        return row | {"note": ONE_SEED}, None
    variances = seed_variances(by_seed, first, second, pool=[arm for arm in arms if np.isfinite(by_seed[arm]).all()])
    cases = float(np.mean([outcome.cases for outcome in scores]))
    return row, Difference(delta.value, seeds, variances, delta.standard_error, cases)


def pair_comparisons(
    pairs: Iterable[Sequence[str]],
    scores: Sequence[OutcomeScores],
    tasks: Mapping[str, str],
    arms: Sequence[str],
    resampler: Resampler,
    overall: str = OVERALL,
) -> Iterator[Comparison]:
    """Compare each pair of an arm and its reference, on the mean over outcomes and then on each outcome.

    Means are adjusted apart from single outcomes, and baselines apart from arms. `overall` names the row of the mean.
    If that is the name of the only outcome, the two share one row.
    """
    few_cases = {each.outcome for each in scores if each.too_few_cases}
    for arm, reference in pairs:
        usable = with_enough_cases(scores, arm, reference)
        groups = {overall: usable} | {name: [each for each in usable if each.outcome == name] for name in tasks}
        for outcome, group in groups.items():
            metric = "mean" if outcome == overall else MAIN_METRIC_BY_TASK[tasks[outcome]]
            key = {"arm": arm, "reference": reference, "outcome": outcome, "metric": metric}
            family = outcome == overall, arm in BASELINES
            if group:
                row, difference = compare_arms([arm], [reference], group, arms, resampler)
                yield Comparison(key | row, family, difference)
            elif outcome == overall:
                yield Comparison(key | {"note": "no outcome has enough held-out cases and a score in both"}, family)
            else:
                reason = "too few held-out cases" if outcome in few_cases else "not scored in both"
                yield Comparison(key | {"note": reason}, family)


def family_comparisons(
    pairs: Sequence[Sequence[str]],
    scores: Sequence[OutcomeScores],
    family_of: Mapping[str, str],
    arms: Sequence[str],
    resampler: Resampler,
) -> Iterator[Comparison]:
    """Compare each pair on the mean of each family of outcomes. The families are adjusted together."""
    for family in dict.fromkeys(family_of.values()):
        members = [each for each in scores if family_of[each.outcome] == family]
        yield from pair_comparisons(pairs, members, {}, arms, resampler, overall=family)


def with_verdicts(comparisons: Iterable[Comparison], settings: Statistics, chosen_among: int = 1) -> Iterator[Row]:
    """Each comparison's row with its verdict. An arm that was `chosen_among` several is adjusted for all of them."""
    comparisons = list(comparisons)
    family_sizes = Counter(comparison.family for comparison in comparisons if comparison.difference)
    for row, family, difference in comparisons:
        verdict = _verdict(difference, family_sizes[family] * chosen_among, settings) if difference else {}
        yield {**row, "margin": settings.margin, "verdict": UNDETERMINED, **verdict}


def _verdict(difference: Difference, comparisons: int, settings: Statistics) -> Row:
    delta, margin = difference.value, settings.margin
    half_width = float(difference.half_width(bonferroni_level(settings.confidence, comparisons)))
    low, high, p = delta - half_width, delta + half_width, difference.p_value(abs(delta))
    is_within_margin = -margin < low and high < margin
    return {
        "verdict": EQUIVALENT if is_within_margin else BETTER if low > 0 else WORSE if high < 0 else UNDETERMINED,
        "ci_low": low,
        "ci_high": high,
        "p": p,
        "p_adjusted": min(1, comparisons * p),
        "p_equivalent": min(1, comparisons * difference.p_value(margin - abs(delta))),
        "comparisons": comparisons,
    }


def lead_columns(over: str, test: Row) -> Row:
    """A row of `with_verdicts` as the columns `over_NAME`. With one seed, the interval is that over patients."""
    ends = "ci" if "ci_low" in test else "patients"
    names = {"": "delta", "_low": f"{ends}_low", "_high": f"{ends}_high", "_verdict": "verdict"}
    return {f"over_{over}{suffix}": test.get(name) for suffix, name in names.items()}


def verdicts_table(
    experiment: str, comparisons: Iterable[Comparison], settings: Statistics, chosen_among: int = 1
) -> pl.DataFrame:
    rows = with_verdicts(comparisons, settings, chosen_among)
    return build_table(VERDICTS, ({"experiment": experiment, **row} for row in rows))
