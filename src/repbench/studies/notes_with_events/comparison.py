"""Compare the probes on notes, and on notes with events, with those on events alone."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.studies.notes_with_events.features import BOTH, EVENTS, FEATURES, NOTES


def compare_feature_sets(
    results: Mapping[int, Mapping[str, ArmResults]],
    samples: pl.DataFrame,
    tasks: Mapping[str, str],
    resampling: Mapping[str, Any],
    min_cases: int,
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The metrics, the adjusted comparisons and the verdicts. `results` are by seed, then by set of features."""
    resampler, unit_column = held_out_resampler(samples, **resampling)
    tables = (
        evaluate_experiment("notes", seed, results[seed], EVENTS, tasks, resampler, unit_column, len(results))
        for seed in results
    )
    metrics, comparisons = (pl.concat(by_seed) for by_seed in zip(*tables, strict=True))
    predictions = {name: [results[seed][name].predictions for seed in results] for name in FEATURES}
    scores = list(outcome_scores(predictions, tasks, resampler, unit_column, min_cases))
    # The notes alone have no seed, so they stay out of the pooled variance.
    pairs = pair_comparisons([(NOTES, EVENTS), (BOTH, EVENTS)], scores, tasks, [EVENTS, BOTH], resampler)
    return metrics, with_adjusted_p(comparisons), verdicts_table("notes", pairs, resampler.settings)
