"""Is an arm better than another, worse, or as good as makes no difference? And which arm should one use?"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from repbench.analysis.scores import OutcomeScores, mean_score, solid
from repbench.analysis.tables import table_of
from repbench.analysis.terms import BETTER, EQUIVALENT, IS_OVERALL, NOT_ADJUSTED, ONE_SEED, UNDETERMINED, WORSE
from repbench.config.settings import OVERALL
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.schemas import FEW_CASES, HEADLINE_OF_TASK
from repbench.evaluation.seeds import Difference

MEAN = "mean"


def verdicts_table(
    experiment: str,
    pairs: Sequence[Sequence[str]],
    scores: Sequence[OutcomeScores],
    tasks: Mapping[str, str],
    resampler: Resampler,
) -> pl.DataFrame:
    """Each pair is an arm and its reference. A note marks each verdict that would not survive adjustment."""
    rows = [
        {"experiment": experiment, "arm": arm, "reference": reference, **row}
        for arm, reference in pairs
        for row in _rows(arm, reference, scores, tasks, resampler)
    ]
    table, level = table_of("verdicts", rows), round(1 - resampler.settings.confidence, 12)
    adjusted = with_adjusted_p(table.with_columns(metric=pl.lit("any")), [OVERALL])["p_adjusted"]
    verdict = (
        pl.when(pl.col("p_equivalent") < level)
        .then(pl.lit(EQUIVALENT))
        .when(pl.col("p") < level)
        .then(pl.when(pl.col("delta") > 0).then(pl.lit(BETTER)).otherwise(pl.lit(WORSE)))
        .otherwise(pl.lit(UNDETERMINED))
    )
    table = table.with_columns(
        verdict=verdict, p_adjusted=adjusted, margin=pl.lit(resampler.settings.margin, pl.Float64)
    )
    is_lone = pl.col("verdict").is_in([BETTER, WORSE]) & (pl.col("p_adjusted") >= level)
    return table.with_columns(note=pl.when(is_lone).then(pl.lit(NOT_ADJUSTED)).otherwise("note"))


def _rows(
    arm: str, reference: str, scores: Sequence[OutcomeScores], tasks: Mapping[str, str], resampler: Resampler
) -> Iterator[dict[str, Any]]:
    usable, thin = solid(scores, arm, reference), {own.outcome for own in scores if own.is_thin}
    none = {"note": "no outcome has enough held-out cases and a score in both"}
    yield {"outcome": OVERALL, "metric": MEAN, **(_judged(arm, reference, usable, resampler) if usable else none)}
    for outcome, task in tasks.items():
        own = [each for each in usable if each.outcome == outcome]
        none = {"note": "too few held-out cases" if outcome in thin else "not scored in both"}
        found = _judged(arm, reference, own, resampler) if own else none
        yield {"outcome": outcome, "metric": HEADLINE_OF_TASK[task], **found}


def _judged(arm: str, reference: str, scores: Sequence[OutcomeScores], resampler: Resampler) -> dict[str, Any]:
    own, other = mean_score(scores, arm), mean_score(scores, reference)
    by_seed = np.mean([each.by_seed[arm] - each.by_seed[reference] for each in scores], axis=0)
    delta, settings = own.minus(other), resampler.settings
    row: dict[str, Any] = {"seeds": len(by_seed), "outcomes": len(scores), "delta": delta.value}
    row |= {"value": own.value, "reference_value": other.value}
    row["patients_low"], row["patients_high"] = resampler.interval(delta)
    if len(by_seed) == 1:
        return row | {"note": ONE_SEED}
    difference = Difference.of(by_seed, delta)
    reach = difference.reach(1 - settings.confidence)
    return row | {
        "ci_low": delta.value - reach,
        "ci_high": delta.value + reach,
        "p": difference.p_value(abs(delta.value)),
        "p_equivalent": difference.p_value(settings.margin - abs(delta.value)),
    }


def recommend(
    probes: Mapping[str, pl.DataFrame], tuning_labels: pl.DataFrame, tasks: Mapping[str, str]
) -> dict[str, Any]:
    """The arm with the best mean tuning score, over all its seeds' rows of `probes`. The first arm takes a tie."""
    scores = pl.concat(frame.with_columns(arm=pl.lit(arm)) for arm, frame in probes.items())
    scores = scores.filter(
        pl.col("outcome").is_in(list(tasks)), pl.col("tuning_score").is_not_null().all().over("outcome")
    )
    is_binary = pl.col("outcome").first().is_in([name for name, task in tasks.items() if task == "binary"])
    cases = pl.when(is_binary).then(pl.min_horizontal(pl.sum("value"), pl.len() - pl.sum("value"))).otherwise(pl.len())
    enough = tuning_labels.filter(cases.over("outcome") >= FEW_CASES)["outcome"].unique()
    scores = scores.filter(pl.col("outcome").is_in(enough.implode()))
    if scores.is_empty():
        return {"arm": None, "note": f"no outcome has {FEW_CASES} cases in the tuning split"}
    means = scores.group_by("arm", maintain_order=True).agg(
        pl.mean("tuning_score"), tuning_outcomes=pl.n_unique("outcome")
    )
    return means.row(int(np.argmax(means["tuning_score"].to_numpy().round(12))), named=True)


def recommended_table(
    experiment: str,
    choice: Mapping[str, Any],
    scores: Sequence[OutcomeScores],
    verdicts: pl.DataFrame,
    resampler: Resampler,
) -> pl.DataFrame:
    """The choice, and only then its held-out score and its overall verdict."""
    row, arm = {"experiment": experiment, **choice}, choice["arm"]
    if arm and (usable := solid(scores, arm)):
        mean = mean_score(usable, arm)
        row["outcomes"], row["value"], row["ci_low"], row["ci_high"] = (
            len(usable),
            mean.value,
            *resampler.interval(mean),
        )
    for own in verdicts.filter(IS_OVERALL, pl.col("arm") == (arm or "")).to_dicts():
        row |= {name: own[name] for name in ("reference", "delta", "verdict")}
    return table_of("recommended", [row])
