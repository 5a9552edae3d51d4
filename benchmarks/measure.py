"""What the benchmarks share."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from repbench.io.memory import peak_mb

Answer = TypeVar("Answer")

CORES = len(os.sched_getaffinity(0))
# Where a ratio is close, each side gets its best of these. They take turns, since a machine's speed drifts.
TRIES = 3


class Measured(NamedTuple):
    """Seconds for the same work, and the memory of our side."""

    name: str
    ours: float
    baseline: float
    peak_mb: float


def timed(work: Callable[[], Answer]) -> tuple[float, Answer]:
    started = time.perf_counter()
    answer = work()
    return time.perf_counter() - started, answer


def seconds(work: Callable[[], object]) -> float:
    return timed(work)[0]


def in_own_process(work: Callable[[], Answer]) -> Answer:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()


def seconds_and_peak(work: Callable[[], object]) -> tuple[float, float]:
    """In a new process, whose start and imports count, as they do for a peer."""
    return timed(lambda: in_own_process(partial(_peak_after, work)))


def _peak_after(work: Callable[[], object]) -> float:
    work()
    return peak_mb()


def require_agreement(what: str, difference: float, allowed: float) -> None:
    print(f"  {what}: {difference:.2g}, where {allowed:g} is allowed", flush=True)
    if not difference <= allowed:
        raise AssertionError(f"The two sides disagree. {what}: {difference:g} is over {allowed:g}")
