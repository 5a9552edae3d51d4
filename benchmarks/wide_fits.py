"""Seconds and peak memory of the fits that hold a row for every admission."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import probes, stages
from benchmarks.measure import seconds_and_peak
from repbench.baselines.trees import fit_trees
from repbench.evaluation.prediction import Sample
from repbench.evaluation.probes import probe_outcomes
from repbench.frames import read_hidden, write_frame

SHARE_MISSING, TELLING_FEATURES = 0.7, 20


def probing(scratch: Path, admissions: int) -> tuple[float, float]:
    given, file = probes.problem(admissions), scratch / "hidden.parquet"
    write_frame(given.hidden, file, "hidden", stages.DATA)
    return seconds_and_peak(partial(_probe_file, file, *given[1:]))


def _probe_file(hidden: Path, *rest: Any) -> None:
    probe_outcomes(read_hidden(hidden), *rest)


def boosting(_: Path, admissions: int) -> tuple[float, float]:
    return seconds_and_peak(partial(_boost, admissions, stages.planned().settings.baseline_features))


def _boost(admissions: int, width: int) -> None:
    """One binary outcome. A job fits its outcomes in turn, so more of them need no more memory."""
    rng = np.random.default_rng(0)
    features = rng.random((admissions, width), np.float32)
    features[features < SHARE_MISSING] = np.nan
    signal = np.nansum(features[:, :TELLING_FEATURES], axis=1) + rng.logistic(size=admissions)
    labels = (signal > np.quantile(signal, 0.9)).astype(np.float64)
    train, tuning, held_out = np.split(np.arange(admissions), [admissions * 7 // 10, admissions * 8 // 10])
    samples = (Sample(rows, labels[rows]) for rows in (train, tuning))
    fit_trees(features, {"outcome": "binary"}, 0, "outcome", *samples).scores(held_out)
