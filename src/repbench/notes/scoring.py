"""Score the arms of one experiment on one task, with the statistics of the event benchmark."""

from collections.abc import Mapping

import polars as pl

from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.macro import macro_averages
from repbench.evaluation.resampling import Resampler

TASK, UNIT = "decision", "subject_id"


def score_task(
    experiment: str,
    seed: int,
    arms: Mapping[str, ArmResults],
    reference: str,
    labels: pl.DataFrame,
    statistics: Statistics,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Metrics and comparisons. With several outcomes, their macro average comes first."""
    outcomes = labels["outcome"].unique(maintain_order=True).to_list()
    resampler = Resampler(labels.filter(split="held_out")[UNIT].to_numpy(), statistics)
    tables = [evaluate_experiment(experiment, seed, arms, reference, dict.fromkeys(outcomes, TASK), resampler, UNIT)]
    if len(outcomes) > 1:
        tables.insert(0, macro_averages(experiment, seed, arms, reference, outcomes, TASK, resampler, UNIT))
    metrics, comparisons = (pl.concat(parts) for parts in zip(*tables, strict=True))
    return metrics, comparisons
