"""What the benchmarks share."""

import resource
import time
from collections.abc import Callable
from typing import NamedTuple


class Measured(NamedTuple):
    """Seconds for the same work, and the memory of our side."""

    ours: float
    baseline: float
    peak_mb: float


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_mb() -> float:
    """Of this process so far. Ask before the baseline runs."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
