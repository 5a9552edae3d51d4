"""The uncertainty of a difference between two arms, from both training seeds and patients."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtrit

from repbench.evaluation.resampling import Array, Estimate

# p-values go no lower than that of this many standard deviations.
FURTHEST = 8.0


@dataclass(frozen=True)
class Difference:
    value: float
    seeds: int
    seed_error: float
    patient_error: float

    @classmethod
    def of(cls, by_seed: Array, over_seeds: Estimate) -> Self:
        """`by_seed` holds the difference for each of two or more seeds, and `over_seeds` their mean's resamples."""
        seed_error = float(np.std(by_seed, ddof=1)) / math.sqrt(len(by_seed))
        return cls(over_seeds.value, len(by_seed), seed_error, float(np.nanstd(over_seeds.resampled, ddof=1)))

    def reach(self, level: float) -> float:
        """Half of Banerjee's interval. It keeps its level with two seeds, where estimated degrees of freedom don't."""
        return math.hypot(stdtrit(self.seeds - 1, level / 2) * self.seed_error, ndtri(level / 2) * self.patient_error)

    def p_value(self, distance: float) -> float:
        """The level at which the interval just reaches a point this far away."""

        def shortfall(z: float) -> float:
            return distance - self.reach(2 * ndtr(-z))

        if distance <= 0 or shortfall(0) <= 0:
            return 1.0
        return float(2 * ndtr(-(FURTHEST if shortfall(FURTHEST) >= 0 else brentq(shortfall, 0, FURTHEST))))
