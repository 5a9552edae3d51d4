"""Seconds and peak memory of the fits that hold a row for every admission."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import probes, stages, trees
from benchmarks.measure import seconds_and_peak
from benchmarks.sparse_events import SparseCohort
from repbench.evaluation.probes import probe_outcomes
from repbench.io.frames import read_hidden, write_frame


def probing(scratch: Path, admissions: int) -> tuple[float, float]:
    given, file = probes.problem(admissions), scratch / "hidden.parquet"
    write_frame(given.hidden, file, "hidden", stages.DATA)
    return seconds_and_peak(partial(_probe_file, file, *given[1:]))


def _probe_file(hidden: Path, *rest: Any) -> None:
    probe_outcomes(read_hidden(hidden), *rest)


def boosting(scratch: Path, admissions: int) -> tuple[float, float]:
    """One binary outcome. A job fits its outcomes in turn, so more of them need no more memory."""
    given = SparseCohort.simulate(scratch, admissions, {"outcome": "binary"})
    return seconds_and_peak(partial(trees.seconds_and_score, trees.with_lightgbm, given))
