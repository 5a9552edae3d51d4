"""Is an arm better than another, worse, or as good as makes no difference? Every such claim is decided here."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from repbench.config.settings import BASELINES, OVERALL, Statistics
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_score, with_enough_cases
from repbench.evaluation.seeds import Difference, level_of_each, seed_noise
from repbench.evaluation.terms import BETTER, EQUIVALENT, ONE_SEED, UNDETERMINED, WORSE
from repbench.io.schemas import HEADLINE_OF_TASK
from repbench.report.table_files import table_of

MEAN = "mean"


class Comparison(NamedTuple):
    row: dict[str, Any]
    family: Hashable  # The comparisons that are adjusted together.
    difference: Difference | None = None  # None with one seed, or without a score.


def compared(
    first: Sequence[str],
    second: Sequence[str],
    scores: Sequence[OutcomeScores],
    arms: Sequence[str],
    resampler: Resampler,
) -> tuple[dict[str, Any], Difference | None]:
    """The mean over `scores` of the first arms less that of the second. The seed variance is pooled over `arms`."""
    own, other = mean_score(scores, *first), mean_score(scores, *second)
    by_seed = {name: np.mean([each.by_seed[name] for each in scores], axis=0) for name in {*first, *second, *arms}}
    delta, seeds = own.minus(other), len(by_seed[first[0]])
    row: dict[str, Any] = {"seeds": seeds, "outcomes": len(scores), "delta": delta.value}
    row |= {"value": own.value, "reference_value": other.value}
    row["patients_low"], row["patients_high"] = resampler.interval(delta)
    if seeds == 1:
        return row | {"note": ONE_SEED}, None
    noise = seed_noise(by_seed, list(first), list(second), [arm for arm in arms if np.isfinite(by_seed[arm]).all()])
    patient_error, cases = float(np.nanstd(delta.resampled, ddof=1)), float(np.mean([each.cases for each in scores]))
    return row, Difference(delta.value, seeds, noise, patient_error, cases)


def judged(comparisons: Iterable[Comparison], settings: Statistics, chosen_among: int = 1) -> Iterator[dict[str, Any]]:
    """Each row with its verdict. An arm that was `chosen_among` several is adjusted as if all had been compared."""
    comparisons = list(comparisons)
    sizes = Counter(own.family for own in comparisons if own.difference)
    for row, family, difference in comparisons:
        found = _verdict(difference, sizes[family] * chosen_among, settings) if difference else {}
        yield {**row, "margin": settings.margin, "verdict": UNDETERMINED, **found}


def _verdict(difference: Difference, comparisons: int, settings: Statistics) -> dict[str, Any]:
    delta, margin = difference.value, settings.margin
    reach, p = float(difference.reach(level_of_each(settings.confidence, comparisons))), difference.p_value(abs(delta))
    low, high = delta - reach, delta + reach
    is_within = -margin < low and high < margin
    return {
        "verdict": EQUIVALENT if is_within else BETTER if low > 0 else WORSE if high < 0 else UNDETERMINED,
        "ci_low": low,
        "ci_high": high,
        "p": p,
        "p_adjusted": min(1, comparisons * p),
        "p_equivalent": min(1, comparisons * difference.p_value(margin - abs(delta))),
        "comparisons": comparisons,
    }


def pair_comparisons(
    pairs: Iterable[Sequence[str]],
    scores: Sequence[OutcomeScores],
    tasks: Mapping[str, str],
    arms: Sequence[str],
    resampler: Resampler,
    overall: str = OVERALL,
) -> Iterator[Comparison]:
    """Each pair is an arm and its reference. Overall scores are a family apart from outcomes, as are baselines.

    `overall` names the mean's row. If that is the name of the only outcome, they share one row.
    """
    thin = {own.outcome for own in scores if own.too_few_cases}
    for arm, reference in pairs:
        usable = with_enough_cases(scores, arm, reference)
        parts = {overall: usable} | {name: [own for own in usable if own.outcome == name] for name in tasks}
        for outcome, own in parts.items():
            metric = MEAN if outcome == overall else HEADLINE_OF_TASK[tasks[outcome]]
            key = {"arm": arm, "reference": reference, "outcome": outcome, "metric": metric}
            family = outcome == overall, arm in BASELINES
            if own:
                row, difference = compared([arm], [reference], own, arms, resampler)
                yield Comparison(key | row, family, difference)
            elif outcome == overall:
                yield Comparison(key | {"note": "no outcome has enough held-out cases and a score in both"}, family)
            else:
                why = "too few held-out cases" if outcome in thin else "not scored in both"
                yield Comparison(key | {"note": why}, family)


def verdicts_table(
    experiment: str, comparisons: Iterable[Comparison], settings: Statistics, chosen_among: int = 1
) -> pl.DataFrame:
    rows = judged(comparisons, settings, chosen_among)
    return table_of("verdicts", ({"experiment": experiment, **row} for row in rows))
