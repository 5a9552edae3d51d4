"""One arm's mean scores under other poolings, and with few labels. Nothing is trained again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_score, with_enough_cases
from repbench.io.schemas import HEADLINE_OF_TASK
from repbench.report.table_files import table_of

DRAWS = 5
Setting = tuple[str, int | None]  # A pooling, and the shots or None for all labels.


def few_labels(
    labels: pl.DataFrame, admissions: pl.DataFrame, tasks: Mapping[str, str], shots: int, seed: Sequence[int]
) -> pl.DataFrame:
    """Up to `shots` training labels of each class, twice that for a regression, and no tuning label.

    Under one seed all arms get the same admissions, and fewer shots are among more.
    """
    order = admissions.select("admission_id", "split", turn=np.random.default_rng(seed).permutation(len(admissions)))
    is_binary = pl.col("outcome").is_in([name for name, task in tasks.items() if task == "binary"])
    rows = labels.join(order, on="admission_id", maintain_order="left").with_columns(
        group=pl.when(is_binary).then("value")
    )
    is_drawn = pl.col("turn").rank("ordinal").over("outcome", "split", "group") <= shots * (
        2 - is_binary.cast(pl.Int64)
    )
    return rows.filter((pl.col("split") == "held_out") | ((pl.col("split") == "train") & is_drawn)).select(
        labels.columns
    )


def probing_table(
    arm: str, settings: Sequence[Setting], scores: Sequence[OutcomeScores], resampler: Resampler
) -> pl.DataFrame:
    """`scores` name each setting by its text. The others are set against the first, that of the main results."""
    usable = with_enough_cases(scores, *map(str, settings))
    rows = (
        {"arm": arm, "metric": metric, **row}
        for metric in HEADLINE_OF_TASK.values()
        for row in _rows(settings, [own for own in usable if own.metric == metric], resampler)
    )
    return table_of("probing", rows)


def _rows(
    settings: Sequence[Setting], scores: Sequence[OutcomeScores], resampler: Resampler
) -> Iterator[dict[str, Any]]:
    for setting in settings:
        row: dict[str, Any] = {"pooling": setting[0], "shots": setting[1], "outcomes": len(scores)}
        if not scores:
            yield row | {"note": "no outcome has enough held-out cases and a score under every setting"}
            continue
        mean = mean_score(scores, str(setting))
        row["value"], row["ci_low"], row["ci_high"] = mean.value, *resampler.interval(mean)
        if setting != settings[0]:
            delta = mean.minus(mean_score(scores, str(settings[0])))
            row["delta"], row["delta_low"], row["delta_high"] = delta.value, *resampler.interval(delta)
        yield row
