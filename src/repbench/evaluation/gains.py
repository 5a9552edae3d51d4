"""Split an arm's gain over the reference by its causes, on outcomes that a forecast rehearses and on the others."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_over_outcomes, with_enough_cases
from repbench.evaluation.tables import Row
from repbench.evaluation.verdicts import Comparison, compare_arms, lead_columns, with_verdicts

# For each cause, the two arms that differ in it alone: the one with it, and the one without.
Causes = Mapping[str, Sequence[str]]


def gain_rows(
    scores: Sequence[OutcomeScores],
    groups: Mapping[str, Collection[str]],
    causes: Mapping[str, Causes],
    against: Mapping[str, Mapping[str, str]],
    baselines: Sequence[str],
    resampler: Resampler,
) -> Iterator[Row]:
    """A row for each group of outcomes, and each arm and baseline.

    `against` has each arm's opponent in each kind of comparison. Each kind is adjusted over all its rows.
    """
    arms, rows, comparisons = list(causes), {}, []
    enough = with_enough_cases(scores, *scores[0].by_arm) if scores else []
    for group, outcomes in groups.items():
        if not (usable := [each for each in enough if each.outcome in outcomes]):
            continue
        for arm in (*arms, *baselines):
            row: Row = {"arm": arm, "group": group, "outcomes": len(usable)}
            rows[arm, group] = row | resampler.columns(mean_over_outcomes(usable, arm))
            for cause, (first, second) in causes.get(arm, {}).items():
                share = mean_over_outcomes(usable, first).minus(mean_over_outcomes(usable, second))
                rows[arm, group] |= resampler.columns(share, cause, cause)
            for kind, others in against.items():
                if arm in others:
                    result, difference = compare_arms([arm], [others[arm]], usable, arms, resampler)
                    comparisons.append(Comparison(row | result, kind, difference))
    for comparison, test in zip(comparisons, with_verdicts(comparisons, resampler.settings), strict=True):
        rows[test["arm"], test["group"]] |= lead_columns(str(comparison.family), test)
    yield from rows.values()
