"""An arm's scores at a second site, and their change from the first site's."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from repbench.config.settings import OVERALL
from repbench.evaluation.held_out import held_out_scores, read_prediction_folders
from repbench.evaluation.probes import apply_probes
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_over_outcomes, with_enough_cases
from repbench.evaluation.tables import Row
from repbench.evaluation.terms import FIRST_SITE, FROZEN, REFITTED
from repbench.io.frames import read_frame, read_hidden
from repbench.io.schemas import MAIN_METRIC_BY_TASK, PREDICTIONS


def score_transfer(
    first_samples: pl.DataFrame,
    second_samples: pl.DataFrame,
    second_labels: pl.DataFrame,
    min_cases: int,
    first_folders: Sequence[str],
    second_folders: Sequence[str],
    tasks: Mapping[str, str],
    resampling: Mapping[str, Any],
) -> Iterator[Row]:
    """One arm's rows of the transfer table, from its folder for each seed at each site."""
    predictions = read_prediction_folders({FIRST_SITE: first_folders, REFITTED: second_folders})
    predictions[FROZEN] = []
    for first, second in zip(first_folders, second_folders, strict=True):
        weights = read_frame(Path(first, "weights.parquet"), "probe_weights")
        hidden = read_hidden(Path(second, "hidden.parquet"))
        predictions[FROZEN].append(frozen_predictions(weights, hidden, second_samples, second_labels))
    scores = {}
    for probes, frames in predictions.items():
        samples = first_samples if probes == FIRST_SITE else second_samples
        scores[probes], resampler = held_out_scores({probes: frames}, samples, tasks, resampling, min_cases)
    for probes in (FROZEN, REFITTED):
        yield from transfer_rows(probes, scores, tasks, resampler)


def frozen_predictions(
    weights: pl.DataFrame, hidden: pl.DataFrame, samples: pl.DataFrame, labels: pl.DataFrame
) -> pl.DataFrame:
    """Apply the first site's probes to the second site's held-out split, where the refitted ones are scored too."""
    held_out = hidden.join(samples.filter(split="held_out"), on="sample_id", how="semi")
    # As log-odds. Far from the first site's states, probabilities round to 0 or 1 and lose their order.
    predictions = apply_probes(weights.with_columns(task=pl.lit("regression")), held_out)
    labelled = predictions.join(labels.select("sample_id", "outcome", label="value"), on=["sample_id", "outcome"])
    return labelled.select(PREDICTIONS.names())


def transfer_rows(
    probes: str, scores: Mapping[str, Sequence[OutcomeScores]], tasks: Mapping[str, str], resampler: Resampler
) -> Iterator[Row]:
    """The rows of the frozen or the refitted `probes`: for each task its mean, then each outcome.

    A mean is over the outcomes that both kinds of probe can score, and the first site too if it can score any.
    """
    usable = {name: {each.outcome: each for each in with_enough_cases(scores[name], name)} for name in scores}
    first_site, second_site = usable[FIRST_SITE], usable[probes]

    def cells(outcomes: Sequence[str]) -> Row:
        if not (at_second := [name for name in outcomes if name in second_site]):
            return {"note": "no probe, or too few held-out cases at the second site"}
        at_both = [name for name in at_second if name in first_site]
        mean = mean_over_outcomes((second_site[name] for name in at_both or at_second), probes)
        row: Row = {"outcomes": len(at_both or at_second), **resampler.columns(mean)}
        if not at_both:
            return row | {"note": "too few held-out cases at the first site"}
        # The sites share no patients, so their resamples are independent and can be subtracted in any order.
        before = mean_over_outcomes((first_site[name] for name in at_both), FIRST_SITE)
        return row | {"first_site": before.value, **resampler.columns(mean.minus(before), "change", "change")}

    for task, metric in MAIN_METRIC_BY_TASK.items():
        if outcomes := [name for name in tasks if tasks[name] == task]:
            shared = [name for name in outcomes if name in usable[FROZEN] and name in usable[REFITTED]]
            for outcome, group in {OVERALL: shared, **{name: [name] for name in outcomes}}.items():
                yield {"probes": probes, "outcome": outcome, "metric": metric, **cells(group)}
