"""How many seeds or held-out patients would show a lead, if it and the variances stay as they were observed."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from scipy.special import ndtri

from repbench.config.settings import Statistics
from repbench.evaluation.seeds import Difference, level_of_each

Number = TypeVar("Number", int, float)

POWER = 0.8
ADVISED_SEEDS, MOST_SEEDS = 3, 100
# The factors by which the held-out split might grow: from 1.1 to about 1,000.
GROWTH = [1.1**step for step in range(1, 73)]


def what_would_settle(
    lead: float, difference: Difference | None, patient_error: float, family: int, settings: Statistics, patients: int
) -> str:
    """Without a `difference` there was one seed, so only the error from patients is known."""
    level = level_of_each(settings.confidence, family)
    if not difference:
        advice = f"That takes {ADVISED_SEEDS} or more seeds"
        needed = ((ndtri(POWER) - ndtri(level / 2)) * patient_error / lead) ** 2 if lead > settings.margin else 0
        more = f", and for a lead of {lead:.3f} at least {_rounded_up(needed * patients):,} held-out patients"
        return advice + more * bool(needed > 1)
    if lead <= settings.margin:
        return (
            f"Its lead of {lead:+.3f} does not exceed the margin of {settings.margin:g}. If that holds, "
            "more seeds or patients would not help"
        )

    def is_enough(seeds: int, growth: float) -> bool:
        then = replace(
            difference, seeds=seeds, patient_error=patient_error / growth**0.5, cases=difference.cases * growth
        )
        return bool(then.reach(level) + ndtri(POWER) * math.hypot(then.seed_error, then.patient_error) < lead)

    def held_out(growth: float) -> str:
        return f"{_rounded_up(growth * patients):,} held-out patients"

    more_seeds = range(difference.seeds + 1, MOST_SEEDS + 1)
    seeds = _first(more_seeds, lambda count: is_enough(count, 1))
    growth = _first(GROWTH, lambda factor: is_enough(difference.seeds, factor))
    ways = [f"{seeds} seeds"] if seeds else []
    ways += [held_out(growth)] if growth else []
    # Where neither is enough alone, take twice the seeds that ever so many patients would need.
    if not ways and (least := _first(more_seeds, lambda count: is_enough(count, GROWTH[-1]))):
        twice = 2 * least
        ways = [f"{twice} seeds with {held_out(_first(GROWTH, lambda factor: is_enough(twice, factor)) or GROWTH[-1])}"]
    if not ways:
        return f"Even {MOST_SEEDS} seeds with {held_out(GROWTH[-1])} would be unlikely to show its lead of {lead:+.3f}"
    return (
        f"If its lead of {lead:+.3f} holds, about {' or '.join(ways)} would show it {POWER:.0%} of the time; "
        f"this run has {difference.seeds} seeds"
    )


def _first(options: Iterable[Number], is_enough: Callable[[Number], bool]) -> Number | None:
    return next(filter(is_enough, options), None)


def _rounded_up(count: float) -> int:
    """To two digits, and to tens at least, so that no exact count of patients follows from it.

    >>> _rounded_up(1234.5), _rounded_up(3)
    (1300, 10)
    """
    step = int(10 ** max(1, math.floor(math.log10(max(1, count))) - 1))
    return math.ceil(count / step) * step
