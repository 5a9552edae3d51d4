"""The verdicts on the models of notes, by the test that judges the event arms."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from repbench.config.settings import Statistics
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.tables import NOTE_VERDICTS, build_table
from repbench.evaluation.verdicts import Comparison, pair_comparisons, with_verdicts
from repbench.io.schemas import MACRO

UNIT = "subject_id"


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
