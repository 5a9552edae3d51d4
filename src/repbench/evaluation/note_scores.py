"""Score the arms of one experiment on one task, with the statistics of the event benchmark."""

from collections.abc import Mapping, Sequence

import polars as pl

from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.macro import macro_averages
from repbench.evaluation.resampling import Resampler
from repbench.io.schemas import MACRO
from repbench.notes.thresholds import align_thresholds

TASK, UNIT = "decision", "subject_id"
AT_A_THRESHOLD = ("precision", "recall", "f1")


def score_task(
    experiment: str,
    seed: int,
    arms: Mapping[str, ArmResults],
    thresholds: Mapping[str, pl.DataFrame],
    reference: str,
    labels: pl.DataFrame,
    statistics: Statistics,
    seeds: int = 1,
    other_tasks: Sequence[int] = (),
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Metrics and comparisons. With several outcomes, their macro average comes first.

    The tests will be adjusted with those of all `seeds` and of the `other_tasks`, given as their counts of outcomes.
    """
    arms = {
        arm: ArmResults(align_thresholds(own.predictions, thresholds[arm]), own.probes) for arm, own in arms.items()
    }
    outcomes = labels["outcome"].unique(maintain_order=True).to_list()
    resampler = Resampler(labels.filter(split="held_out")[UNIT].to_numpy(), statistics)
    tasks = dict.fromkeys(outcomes, TASK)
    tables = [evaluate_experiment(experiment, seed, arms, reference, tasks, resampler, UNIT, seeds, sum(other_tasks))]
    if len(outcomes) > 1:
        family = (len(arms) - 1) * seeds * (1 + sum(count > 1 for count in other_tasks))
        tables.insert(0, macro_averages(experiment, seed, arms, reference, outcomes, TASK, resampler, UNIT, family))
    metrics, comparisons = (pl.concat(parts) for parts in zip(*tables, strict=True))
    # Whether a threshold can be tuned depends on the labels alone, so the reference speaks for every arm.
    return _with_fallbacks(metrics, thresholds[reference]), _with_fallbacks(comparisons, thresholds[reference])


def _with_fallbacks(table: pl.DataFrame, thresholds: pl.DataFrame) -> pl.DataFrame:
    """Say beside a score that its threshold could not be tuned."""
    notes = dict(thresholds.select("outcome", "note").drop_nulls().rows())
    if not notes:
        return table
    notes[MACRO] = f"{next(iter(notes.values()))} for {len(notes)} of {len(thresholds)} outcomes"
    added = pl.col("outcome").replace_strict(notes, default=None)
    is_affected = pl.col("metric").is_in(AT_A_THRESHOLD) & added.is_not_null()
    both = pl.concat_str("note", added, separator="; ", ignore_nulls=True)
    return table.with_columns(note=pl.when(is_affected).then(both).otherwise("note"))
