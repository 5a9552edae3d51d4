"""How wide an outcome's interval will be, from its held-out counts alone."""

import math
from statistics import NormalDist

ASSUMED_AUROC, ASSUMED_SPEARMAN = 0.8, 0.5


def expected_width(eligible: int, positive: int | None, confidence: float) -> float | None:
    """The interval's width for AUROC, or without `positive` for Spearman correlation. None if it has no interval.

    The variances are Hanley and McNeil's, and Bonett and Wright's. Admissions count as independent.
    """
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    if positive is None:
        if eligible <= 3:
            return None
        centre, half = math.atanh(ASSUMED_SPEARMAN), z * math.sqrt((1 + ASSUMED_SPEARMAN**2 / 2) / (eligible - 3))
        return math.tanh(centre + half) - math.tanh(centre - half)
    area, negative = ASSUMED_AUROC, eligible - positive
    if not positive or not negative:
        return None
    among_positives, among_negatives = area / (2 - area) - area**2, 2 * area**2 / (1 + area) - area**2
    variance = area * (1 - area) + (positive - 1) * among_positives + (negative - 1) * among_negatives
    return min(1.0, 2 * z * math.sqrt(variance / (positive * negative)))
