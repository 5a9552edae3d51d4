"""Paired tests of the mapped arm against each of its controls."""

from collections.abc import Collection, Mapping

import polars as pl

from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Resampler


def against_controls(
    runs: Mapping[tuple[str, int], ArmResults],
    mapped: str,
    tasks: Mapping[str, str],
    resampler: Resampler,
    unit_column: str,
    adjusted_apart: Collection[str],
) -> pl.DataFrame:
    """`runs` are by arm and seed. These tests are adjusted as a family of their own."""
    tests = []
    for (control, seed), results in runs.items():
        if control != mapped:
            pair = {mapped: runs[mapped, seed], control: results}
            tests.append(evaluate_experiment("controls", seed, pair, control, tasks, resampler, unit_column)[1])
    return with_adjusted_p(pl.concat(tests), adjusted_apart)
