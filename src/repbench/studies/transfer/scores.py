"""An arm's scores at a second site, and their change from the first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from repbench.config.settings import OVERALL
from repbench.evaluation.probes import apply_probes
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_score, with_enough_cases
from repbench.evaluation.terms import AT_HOME, FROZEN, REFITTED
from repbench.io.schemas import HEADLINE_OF_TASK, PREDICTIONS


def frozen_predictions(
    weights: pl.DataFrame, hidden: pl.DataFrame, admissions: pl.DataFrame, labels: pl.DataFrame
) -> pl.DataFrame:
    """The first site's probes on the second site's held-out split, where the refitted ones are scored too."""
    held_out = hidden.join(admissions.filter(split="held_out").select("admission_id", "subject_id"), on="admission_id")
    # As log-odds. Far from the first site's states, probabilities round to 0 or 1 and lose their order.
    labelled = apply_probes(weights.with_columns(task=pl.lit("regression")), held_out).join(
        labels.rename({"value": "label"}), on=["admission_id", "outcome"]
    )
    return labelled.select(PREDICTIONS.names())


def transfer_rows(
    probes: str, scores: Mapping[str, Sequence[OutcomeScores]], tasks: Mapping[str, str], resampler: Resampler
) -> Iterator[dict[str, Any]]:
    """A mean is over the outcomes that both kinds of probe score, and the first site too if it has any."""
    usable = {name: {own.outcome: own for own in with_enough_cases(each, name)} for name, each in scores.items()}
    there, here = usable[probes], usable[AT_HOME]

    def row(outcomes: Sequence[str]) -> dict[str, Any]:
        if not outcomes:
            return {"note": "no probe, or too few held-out cases at the second site"}
        both = [name for name in outcomes if name in here]
        mean = mean_score((there[name] for name in both or outcomes), probes)
        found: dict[str, Any] = {"outcomes": len(both or outcomes)}
        found["value"], found["ci_low"], found["ci_high"] = mean.value, *resampler.interval(mean)
        if not both:
            return found | {"note": "too few held-out cases at the first site"}
        # The sites share no patients, so their resamples are independent and can be subtracted as they come.
        before = mean_score((here[name] for name in both), AT_HOME)
        change = mean.minus(before)
        found["change"], found["change_low"], found["change_high"] = change.value, *resampler.interval(change)
        return found | {"first_site": before.value}

    for task, metric in HEADLINE_OF_TASK.items():
        own = [name for name in tasks if tasks[name] == task]
        shared = [name for name in own if name in usable[FROZEN] and name in usable[REFITTED]]
        for outcome, names in {OVERALL: shared, **{name: [name] for name in own}}.items() if own else ():
            yield {"probes": probes, "outcome": outcome, "metric": metric, **row([n for n in names if n in there])}
