"""The metrics, comparisons and verdicts of the models of notes, with the same statistics as for events."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults, evaluate_experiment, macro_averages
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.tables import NOTE_VERDICTS, build_table
from repbench.evaluation.verdicts import Comparison, pair_comparisons, with_verdicts
from repbench.io.schemas import MACRO
from repbench.notes.predictions import align_thresholds

TASK, UNIT = "decision", "subject_id"
THRESHOLD_METRICS = ("precision", "recall", "f1")


def score_task(
    experiment: str,
    seed: int,
    arms: Mapping[str, ArmResults],
    thresholds: Mapping[str, pl.DataFrame],
    reference: str,
    labels: pl.DataFrame,
    statistics: Statistics,
    min_cases: int,
    seeds: int = 1,
    other_tasks: Sequence[int] = (),
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The metrics and the comparisons of one seed. With several outcomes, their macro average comes first.

    The tests will be adjusted with those of all `seeds` and of the `other_tasks`, given as their counts of outcomes.
    """
    arms = {
        arm: ArmResults(align_thresholds(results.predictions, thresholds[arm]), results.probes)
        for arm, results in arms.items()
    }
    outcomes = labels["outcome"].unique(maintain_order=True).to_list()
    resampler = Resampler(labels.filter(split="held_out")[UNIT].to_numpy(), statistics)
    tasks = dict.fromkeys(outcomes, TASK)
    tables = [evaluate_experiment(experiment, seed, arms, reference, tasks, resampler, UNIT, seeds, sum(other_tasks))]
    if len(outcomes) > 1:
        family = (len(arms) - 1) * seeds * (1 + sum(count > 1 for count in other_tasks))
        means = macro_averages(experiment, seed, arms, reference, outcomes, TASK, resampler, UNIT, min_cases, family)
        tables.insert(0, means)
    metrics, comparisons = (pl.concat(parts) for parts in zip(*tables, strict=True))
    # Whether a threshold can be tuned depends on the labels alone, so the reference's notes hold for every arm.
    return _note_untuned(metrics, thresholds[reference]), _note_untuned(comparisons, thresholds[reference])


def _note_untuned(table: pl.DataFrame, thresholds: pl.DataFrame) -> pl.DataFrame:
    """Add a note to each score whose threshold could not be tuned."""
    notes = dict(thresholds.select("outcome", "note").drop_nulls().rows())
    if not notes:
        return table
    notes[MACRO] = f"{next(iter(notes.values()))} for {len(notes)} of {len(thresholds)} outcomes"
    added = pl.col("outcome").replace_strict(notes, default=None)
    is_affected = pl.col("metric").is_in(THRESHOLD_METRICS) & added.is_not_null()
    both = pl.concat_str("note", added, separator="; ", ignore_nulls=True)
    return table.with_columns(note=pl.when(is_affected).then(both).otherwise("note"))


def task_comparisons(
    task: str,
    labels: pl.DataFrame,
    predictions: Mapping[str, Sequence[pl.DataFrame]],
    reference: str,
    models: Mapping[str, str],
    statistics: Statistics,
    min_cases: int,
) -> Iterator[Comparison]:
    """Compare each arm with the reference on AUROC. By arm, `predictions` has a frame per seed and `models` a name."""
    outcomes = dict.fromkeys(labels["outcome"].unique(maintain_order=True), "binary")
    resampler = Resampler(labels.filter(split="held_out")[UNIT].to_numpy(), statistics)
    scores = list(outcome_scores(predictions, outcomes, resampler, UNIT, min_cases))
    pairs = [(arm, reference) for arm in predictions if arm != reference]
    # TF-IDF is the same under every seed, so it would shrink the pooled variance.
    pool = [arm for arm in predictions if models[arm] != "tfidf"]
    overall = MACRO if len(outcomes) > 1 else next(iter(outcomes), MACRO)
    for comparison in pair_comparisons(pairs, scores, outcomes, pool, resampler, overall):
        yield comparison._replace(row=comparison.row | {"task": task, "metric": "auroc"})


def note_verdicts_table(experiment: str, comparisons: Iterable[Comparison], statistics: Statistics) -> pl.DataFrame:
    """The verdicts on the `comparisons` of all the experiment's tasks, which are adjusted together."""
    return build_table(
        NOTE_VERDICTS, ({"experiment": experiment, **row} for row in with_verdicts(comparisons, statistics))
    )
