"""The test behind every verdict: Banerjee's interval for a difference that has two independent errors.

A difference between two sides' mean scores is uncertain because of the training seeds, and because of which patients
were held out. As in Banerjee's solution to the Behrens-Fisher problem, each error gets its own Student's quantile:

    half-width = sqrt((t * a)^2 + (u * b)^2)

    a  the standard error from seeds, sqrt(max(v1 + v2, 2 * pooled) / seeds)
    t  the two-sided quantile, with the degrees of freedom of the pooled variance
    b  the bootstrap's standard error over held-out patients
    u  the two-sided quantile, with cases - 1 degrees of freedom

`pooled` is the mean of the arms' sample variances over seeds, and v1 and v2 are those of the two sides. A p-value is
the level at which the interval just reaches the null value.

Two or three seeds can't show that one side is noisier than the pool. Three rules make the test conservative for that:

1. The larger of the sides' variances and the pooled one is used, as above.
2. A pool of under ten arms, or of two seeds, counts one arm fewer in its degrees of freedom.
3. A side's variance is inflated where the pool says little about it: see `seed_variances`.

The interval is Banerjee's, but these rules are ours and have no proof. tests/evaluation/test_banerjee.py checks their
level and power by simulation. Every variance may be an array, so that it can run many experiments at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from repbench.evaluation.prediction import Array

MIN_ARMS_OF_LARGE_POOL = 10
MIN_P = 1e-15


class SideVariance(NamedTuple):
    """The variance over seeds of one side's score."""

    sample: Any
    inflate_to: Any = 0.0  # The test raises `sample` to this, but by no more than `Difference.max_inflation`.


class SeedVariances(NamedTuple):
    sides: tuple[SideVariance, SideVariance]
    pooled: Any
    pooled_arms: int


def seed_variances(
    by_seed: Mapping[str, Array], first: Sequence[str], second: Sequence[str], pool: Sequence[str]
) -> SeedVariances:
    """The variances for comparing the mean of the `first` arms with that of the `second`, the reference.

    `by_seed` holds each arm's scores, with the seeds on the last axis. A side of several arms counts as one arm, since
    arms with the same seed may be correlated. A side's variance is to be inflated in two cases:

    - It is not in the `pool`, as a baseline isn't. It is inflated as far as allowed.
    - It is a single reference arm, whose error enters every comparison. It is inflated to the squared distance of its
      mean from that of the other pooled arms, which estimates that error if all arms are equal.
    """

    def mean(arms: Sequence[str]) -> Array:
        return np.mean([by_seed[arm] for arm in arms], axis=0)

    def side(arms: Sequence[str], inflate_to: Any) -> SideVariance:
        return SideVariance(mean(arms).var(axis=-1, ddof=1), inflate_to if set(arms) <= set(pool) else np.inf)

    others = [arm for arm in pool if arm not in (*first, *second)]
    distance = (mean(second) - mean(others)).mean(axis=-1) if others and len(second) == 1 else 0.0
    pooled = np.mean([by_seed[arm].var(axis=-1, ddof=1) for arm in pool], axis=0) if pool else 0.0
    return SeedVariances((side(first, 0.0), side(second, distance**2)), pooled, len(pool))


@dataclass(frozen=True)
class Difference:
    """A difference of mean scores, with all that its interval needs. The letters are those of the formula above."""

    value: float
    seeds: int
    variances: SeedVariances
    patient_error: float  # b
    cases: float  # The patients behind b, as a mean over the outcomes.

    @property
    def seed_degrees_of_freedom(self) -> int:
        """Those of t. A small pool loses one arm's, since a noisy arm can make up most of its variance."""
        is_small = self.variances.pooled_arms < MIN_ARMS_OF_LARGE_POOL or self.seeds == 2
        return max(1, self.variances.pooled_arms - is_small) * (self.seeds - 1)

    @property
    def max_inflation(self) -> float:
        """The factor on a variance that turns the pool's t into that of one arm's seeds, at the 5% level."""
        return float((stdtrit(self.seeds - 1, 0.025) / stdtrit(self.seed_degrees_of_freedom, 0.025)) ** 2)

    @cached_property
    def seed_error(self) -> Any:
        """The standard error a."""
        factor, sides = self.max_inflation, self.variances.sides
        summed = sum(np.clip(side.inflate_to, side.sample, factor * side.sample) for side in sides)
        return np.sqrt(np.maximum(summed, 2 * self.variances.pooled) / self.seeds)

    def half_width(self, level: float) -> Any:
        """Half the width of the two-sided interval at a significance level such as 0.05."""
        t, u = stdtrit(self.seed_degrees_of_freedom, level / 2), stdtrit(max(1, self.cases - 1), level / 2)
        return np.hypot(t * self.seed_error, u * self.patient_error)

    def p_value(self, distance: float) -> float:
        """The level at which the half-width equals `distance`, the gap between the value and the null value."""

        def excess(log_level: float) -> float:
            return float(distance - self.half_width(np.exp(log_level)))

        if distance <= 0 or excess(0) <= 0:
            return 1.0
        if excess(np.log(MIN_P)) >= 0:
            return MIN_P
        return float(np.exp(brentq(excess, np.log(MIN_P), 0)))


def bonferroni_level(confidence: float, comparisons: int) -> float:
    """The significance level of each comparison, such that all the intervals of a family hold at once."""
    return (1 - confidence) / comparisons
