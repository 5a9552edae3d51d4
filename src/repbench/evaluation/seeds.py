"""The one test behind every verdict. It allows for training seeds, patients and the number of comparisons."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from repbench.evaluation.resampling import Array

MANY_ARMS = 10
LEAST_P = 1e-15


class Side(NamedTuple):
    """One side of a comparison. Its variance is raised towards `doubt`, as far as so few seeds leave plausible."""

    variance: Any
    doubt: Any = 0.0


class SeedNoise(NamedTuple):
    """Variances of the score of one training. Each is a number, or an array with one for each of many experiments."""

    sides: tuple[Side, Side]
    pooled: Any
    arms: int


def seed_noise(by_seed: dict[str, Array], first: list[str], second: list[str], pool: list[str]) -> SeedNoise:
    """`by_seed` holds each arm's scores, with the seeds on the last axis. Baselines stay out of `pool`.

    A side of several arms counts as one arm, since arms with the same seed may share their luck.
    """

    def mean(names: list[str]) -> Array:
        return np.mean([by_seed[name] for name in names], axis=0)

    def side(names: list[str], doubt: Any) -> Side:
        # The arms say nothing about a baseline's noise.
        return Side(mean(names).var(axis=-1, ddof=1), doubt if set(names) <= set(pool) else np.inf)

    # A reference's luck enters every comparison, and shows as its distance from the arms outside this one.
    rest = [name for name in pool if name not in (*first, *second)]
    distance = (mean(second) - mean(rest)).mean(axis=-1) if rest and len(second) == 1 else 0.0
    pooled = np.mean([by_seed[name].var(axis=-1, ddof=1) for name in pool], axis=0) if pool else 0.0
    return SeedNoise((side(first, 0.0), side(second, distance**2)), pooled, len(pool))


@dataclass(frozen=True)
class Difference:
    value: float
    seeds: int
    noise: SeedNoise
    patient_error: float  # The bootstrap's standard error.
    cases: float  # The patients behind it.

    @property
    def degrees_of_freedom(self) -> int:
        """Those of the pool. A small one loses an arm's, since one noisy arm can make up most of its variance."""
        is_small = self.noise.arms < MANY_ARMS or self.seeds == 2
        return max(1, self.noise.arms - is_small) * (self.seeds - 1)

    @property
    def seed_error(self) -> Any:
        """From the larger of the two sides' own variance and that pooled over the arms."""
        # Raised this far, a variance gets back about the t of its own few seeds in place of the pool's.
        most = (stdtrit(self.seeds - 1, 0.025) / stdtrit(self.degrees_of_freedom, 0.025)) ** 2
        own = sum(np.clip(side.doubt, side.variance, most * side.variance) for side in self.noise.sides)
        return np.sqrt(np.maximum(own, 2 * self.noise.pooled) / self.seeds)

    def reach(self, level: float) -> Any:
        """Half of the interval of one comparison. The errors join as in Banerjee's, each with its own t."""
        return self._reach(level, self.seed_error)

    def p_value(self, distance: float) -> float:
        """The level at which the interval just reaches a point this far away."""
        seed_error = self.seed_error

        def shortfall(log_level: float) -> float:
            return float(distance - self._reach(np.exp(log_level), seed_error))

        if distance <= 0 or shortfall(0) <= 0:
            return 1.0
        return LEAST_P if shortfall(np.log(LEAST_P)) >= 0 else float(np.exp(brentq(shortfall, np.log(LEAST_P), 0)))

    def _reach(self, level: float, seed_error: Any) -> Any:
        of_seeds, of_patients = (stdtrit(df, level / 2) for df in (self.degrees_of_freedom, max(1, self.cases - 1)))
        return np.hypot(of_seeds * seed_error, of_patients * self.patient_error)


def level_of_each(confidence: float, comparisons: int) -> float:
    """Bonferroni's: the intervals of a family then all hold at once."""
    return (1 - confidence) / comparisons
