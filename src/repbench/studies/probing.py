"""One arm's mean scores under other poolings and with few labels. Only the probes are fitted again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from repbench.config.settings import Probes
from repbench.evaluation.probes import probe_outcomes
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_over_outcomes, with_enough_cases
from repbench.evaluation.tables import PROBING, Row, build_table
from repbench.io.schemas import MAIN_METRIC_BY_TASK

DRAWS = 5  # Of the few labels, for each seed.


class Setting(NamedTuple):
    pooling: str
    shots: int | None = None  # None for all labels.


@dataclass(frozen=True)
class Prober:
    """Fits probes to states of one cohort, and returns their held-out predictions."""

    samples: pl.DataFrame
    labels: pl.DataFrame
    tasks: Mapping[str, str]
    settings: Probes

    def with_all_labels(self, hidden: pl.DataFrame) -> pl.DataFrame:
        return probe_outcomes(hidden, self.samples, self.labels, self.tasks, self.settings).predictions

    def with_few_labels(
        self, hidden_by_seed: Iterable[pl.DataFrame], shots: Sequence[int], seed: int
    ) -> dict[int, list[pl.DataFrame]]:
        """For each number of shots, the predictions of every training seed and draw of labels."""
        predictions = defaultdict(list)
        for hidden in hidden_by_seed if shots else ():
            for count, draw in product(shots, range(DRAWS)):
                labels = few_labels(self.labels, self.samples, self.tasks, count, [seed, draw])
                probed = probe_outcomes(hidden, self.samples, labels, self.tasks, self.settings)
                predictions[count].append(probed.predictions)
        return predictions


def few_labels(
    labels: pl.DataFrame, samples: pl.DataFrame, tasks: Mapping[str, str], shots: int, seed: Sequence[int]
) -> pl.DataFrame:
    """Keep up to `shots` training labels of each class, twice that for a regression, and no tuning label.

    Under one seed all arms get the same samples, and a smaller draw is a subset of a larger one.
    """
    order = samples.select("sample_id", "split", turn=np.random.default_rng(seed).permutation(len(samples)))
    is_binary = pl.col("outcome").is_in([name for name, task in tasks.items() if task == "binary"])
    rows = labels.join(order, on="sample_id", maintain_order="left")
    rows = rows.with_columns(group=pl.when(is_binary).then("value"))
    limit, split = pl.when(is_binary).then(shots).otherwise(2 * shots), pl.col("split")
    is_drawn = pl.col("turn").rank("ordinal").over("outcome", "split", "group") <= limit
    return rows.filter((split == "held_out") | ((split == "train") & is_drawn)).select(labels.columns)


def probing_table(
    arm: str, settings: Sequence[Setting], scores: Sequence[OutcomeScores], resampler: Resampler
) -> pl.DataFrame:
    """Each setting's mean score, and its difference from the first. In `scores`, a setting is named by its `str`."""
    usable = with_enough_cases(scores, *map(str, settings))
    rows = (
        {"arm": arm, "metric": metric, **row}
        for metric in MAIN_METRIC_BY_TASK.values()
        for row in _rows(settings, [outcome for outcome in usable if outcome.metric == metric], resampler)
    )
    return build_table(PROBING, rows)


def _rows(settings: Sequence[Setting], scores: Sequence[OutcomeScores], resampler: Resampler) -> Iterator[Row]:
    for setting in settings:
        row = setting._asdict() | {"outcomes": len(scores)}
        if not scores:
            yield row | {"note": "no outcome has enough held-out cases and a score under every setting"}
            continue
        mean = mean_over_outcomes(scores, str(setting))
        row |= resampler.columns(mean)
        if setting != settings[0]:
            row |= resampler.columns(mean.minus(mean_over_outcomes(scores, str(settings[0]))), "delta", "delta")
        yield row
