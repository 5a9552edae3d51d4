"""This run's prevalences, model sizes and headline scores, beside those that the paper prints."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from repbench.config.base import FrozenModel
from repbench.report.table_files import Tables, table_of
from repbench.report.topics.differences import IS_HEADLINE

INSIDE = "inside"


class Printed(FrozenModel):
    counts: dict[str, dict[str, tuple[int, int]]]  # By cohort and outcome: positive, then eligible.
    models: dict[str, tuple[int, int]]  # By arm: vocabulary, then parameters.
    scores: dict[str, list[tuple[str, str, float, float, float]]]  # By experiment: outcome, arm, score, interval.


def replication_tables(tables: Tables, printed: Printed) -> dict[str, pl.DataFrame]:
    """Only what both have. A score is compared for the paper's arm, whether or not that is our best."""
    prevalences = [
        {
            **row,
            "ours": row["positive"] / row["eligible"] if row["eligible"] else None,
            "paper": theirs[0] / theirs[1],
        }
        for row in tables["outcome_counts"].to_dicts()
        if (theirs := printed.counts.get(row["cohort"], {}).get(row["outcome"]))
    ]
    models = [
        {**row, "paper_vocab_size": sizes[0], "paper_parameters": sizes[1]}
        for row in tables["models"].to_dicts()
        if (sizes := printed.models.get(row["arm"]))
    ]
    rows = {
        "replication_prevalence": prevalences,
        "replication_models": models,
        "replication_scores": list(_scores(tables["metrics"].filter(IS_HEADLINE), printed)),
    }
    return {name: table_of(name, own) for name, own in rows.items()}


def _scores(metrics: pl.DataFrame, printed: Printed) -> Iterator[dict[str, Any]]:
    for experiment, scores in printed.scores.items():
        for outcome, arm, paper, low, high in scores:
            for row in metrics.filter(experiment=experiment, outcome=outcome, arm=arm).to_dicts():
                position = None
                if (ours := row["value"]) is not None:
                    # The bounds are printed to three places.
                    position = "below" if round(ours, 3) < low else "above" if round(ours, 3) > high else INSIDE
                yield {**row, "ours": ours, "paper": paper, "paper_low": low, "paper_high": high, "position": position}
