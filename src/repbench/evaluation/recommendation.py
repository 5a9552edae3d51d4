"""Judge an experiment, and recommend the arm that is best on the tuning split if it beats untrained weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from repbench.config.settings import Statistics
from repbench.evaluation.banerjee import Difference, bonferroni_level
from repbench.evaluation.ranking import ranking_table
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_over_outcomes, with_enough_cases
from repbench.evaluation.tables import RECOMMENDED, Row, build_table
from repbench.evaluation.terms import BETTER, EQUIVALENT, IS_OVERALL, ONE_SEED, UNTRAINED, WORSE
from repbench.evaluation.verdicts import compare_arms, family_comparisons, pair_comparisons, verdicts_table
from repbench.io.schemas import FEW_CASES, by_outcome, case_patients

# For the advice on sample size.
POWER = 0.8
ADVISED_SEEDS, MAX_SEEDS = 3, 100
GROWTH_FACTORS = [1.1**step for step in range(1, 73)]  # Of the held-out split: from 1.1 to about 1,000.


@dataclass(frozen=True)
class Design:
    """What one experiment compares."""

    experiment: str
    arms: Sequence[str]
    baselines: Sequence[str]
    candidates: Sequence[str]  # The arms that may be recommended.
    reference: str  # It is not among `arms` if the data can't support it.
    fallback: str  # The arm to set against the baselines if the tuning split chooses none.
    pairs: Sequence[Sequence[str]]
    families: Mapping[str, str]  # By outcome.


def judge_experiment(
    design: Design,
    choice: Mapping[str, Any],
    scores: Sequence[OutcomeScores],
    tasks: Mapping[str, str],
    resampler: Resampler,
    held_out_patients: int,
) -> dict[str, pl.DataFrame]:
    """The tables `verdicts`, `baselines`, `pairs`, `families`, `ranking` and `recommended`.

    `choice` is that of `best_on_tuning`.
    """

    def table(pairs: Sequence[Sequence[str]], chosen_among: int = 1, per_outcome: bool = True) -> pl.DataFrame:
        comparisons = pair_comparisons(pairs, scores, tasks if per_outcome else {}, design.arms, resampler)
        return verdicts_table(design.experiment, comparisons, resampler.settings, chosen_among)

    others = [name for name in (*design.arms, *design.baselines) if name != design.reference]
    chosen, candidates = choice["candidate"] or design.fallback, choice.get("candidates", 1)
    against_reference = [(name, design.reference) for name in others if design.reference in design.arms]
    by_family = family_comparisons(against_reference, scores, design.families, design.arms, resampler)
    tables = {
        "verdicts": table(against_reference),
        "families": verdicts_table(design.experiment, by_family, resampler.settings).rename({"outcome": "family"}),
        # A lucky seed helps on both splits, so even an arm that the tuning split chose needs the adjustment.
        "baselines": table([(chosen, name) for name in design.baselines], chosen_among=candidates),
        "pairs": table(design.pairs),
    }
    row = _recommendation(choice, scores, tables, design.arms, resampler, held_out_patients)
    # A comparison that the experiment planned keeps its verdict. Any other allows for every arm that could have won.
    rivals = table([(name, chosen) for name in design.arms if name != chosen], candidates, per_outcome=False)
    tests = [tables["baselines"], tables["verdicts"], tables["pairs"], rivals]
    ranking = ranking_table([*design.arms, *design.baselines], choice["candidate"], scores, tests, resampler)
    tables["ranking"] = ranking.with_columns(recommended=pl.lit(row.get("arm"), pl.String))
    return tables | {"recommended": build_table(RECOMMENDED, [{"experiment": design.experiment, **choice, **row}])}


def best_on_tuning(
    probes: Mapping[str, pl.DataFrame], tuning_labels: pl.DataFrame, tasks: Mapping[str, str]
) -> dict[str, Any]:
    """The `candidate`: the arm with the best mean tuning score in its `probes` of all seeds. The first wins a tie."""
    if not probes:
        return {"candidate": None, "note": "every arm is a control"}
    labels = by_outcome(tuning_labels.rename({"value": "label"}))
    enough = [name for name, task in tasks.items() if case_patients(labels[name], task) >= FEW_CASES]
    scores = pl.concat(frame.with_columns(candidate=pl.lit(arm)) for arm, frame in probes.items())
    scores = scores.filter(pl.col("outcome").is_in(enough), pl.col("tuning_score").is_not_null().all().over("outcome"))
    if scores.is_empty():
        reason = f"no outcome has a score and the cases of {FEW_CASES} patients in the tuning split"
        return {"candidate": None, "note": f"{reason}. That takes more patients; more seeds would not help"}
    means = scores.group_by("candidate", maintain_order=True).agg(
        pl.mean("tuning_score"), tuning_outcomes=pl.n_unique("outcome")
    )
    best = int(np.argmax(means["tuning_score"].to_numpy().round(12)))
    return means.row(best, named=True) | {"candidates": len(probes)}


def _recommendation(
    choice: Mapping[str, Any],
    scores: Sequence[OutcomeScores],
    tables: Mapping[str, pl.DataFrame],
    arms: Sequence[str],
    resampler: Resampler,
    patients: int,
) -> Row:
    """The candidate's held-out score, and either `arm` or a `note` on why it is not recommended."""
    row: Row = {}
    if not (candidate := choice["candidate"]):
        return row
    if usable := with_enough_cases(scores, candidate):
        row |= {"outcomes": len(usable), **resampler.columns(mean_over_outcomes(usable, candidate))}
    for verdict in tables["verdicts"].filter(IS_OVERALL, arm=candidate).to_dicts():
        row |= {name: verdict[name] for name in ("reference", "delta", "verdict")}

    lead = next(iter(tables["baselines"].filter(IS_OVERALL, reference=UNTRAINED).to_dicts()), None)
    if not lead:
        return row | {"note": f"an arm must be shown to beat {UNTRAINED}, which was not run. Add it to baselines"}
    if lead["verdict"] == BETTER:
        return row | {"arm": candidate}
    if lead["delta"] is None:
        advice = "That takes more patients; more seeds would not help"
        return row | {"note": f"against an untrained model, {lead['note']}. {advice}"}

    shared = with_enough_cases(scores, candidate, UNTRAINED)
    _, difference = compare_arms([candidate], [UNTRAINED], shared, arms, resampler)
    error = mean_over_outcomes(shared, candidate).minus(mean_over_outcomes(shared, UNTRAINED)).standard_error
    family = lead["comparisons"] or choice["candidates"] * tables["baselines"]["reference"].n_unique()
    advice = sample_size_advice(lead["delta"], difference, error, family, resampler.settings, patients)
    relation = {WORSE: "is worse than", EQUIVALENT: "is equivalent to"}.get(lead["verdict"], "is not shown to beat")
    reason = f"the candidate {relation} an untrained model" if difference else ONE_SEED
    return row | {"note": f"{reason}. {advice}"}


def sample_size_advice(
    lead: float, difference: Difference | None, patient_error: float, family: int, settings: Statistics, patients: int
) -> str:
    """Say how many seeds or held-out patients would show a lead, if it and the variances stay as observed.

    Without a `difference` there was one seed, so only the error from patients is known.
    """
    level = bonferroni_level(settings.confidence, family)

    def held_out(growth: float) -> str:
        return f"{_rounded_up(growth * patients):,} held-out patients"

    if not difference:
        advice = f"That takes {ADVISED_SEEDS} or more seeds"
        needed = ((ndtri(POWER) - ndtri(level / 2)) * patient_error / lead) ** 2 if lead > settings.margin else 0
        return f"{advice}, and for a lead of {lead:.3f} at least {held_out(needed)}" if needed > 1 else advice
    if lead <= settings.margin:
        return (
            f"Its lead of {lead:+.3f} does not exceed the margin of {settings.margin:g}. If that holds, "
            "more seeds or patients would not help"
        )

    def has_power(seeds: int, growth: float) -> bool:
        error = patient_error / growth**0.5
        larger = replace(difference, seeds=seeds, patient_error=error, cases=difference.cases * growth)
        return bool(larger.half_width(level) + ndtri(POWER) * math.hypot(larger.seed_error, error) < lead)

    def min_seeds(growth: float) -> int | None:
        return next((seeds for seeds in range(difference.seeds + 1, MAX_SEEDS + 1) if has_power(seeds, growth)), None)

    def min_growth(seeds: int) -> float | None:
        return next((growth for growth in GROWTH_FACTORS if has_power(seeds, growth)), None)

    options, max_growth = [], GROWTH_FACTORS[-1]
    if seeds := min_seeds(growth=1):
        options.append(f"{seeds} seeds")
    if growth := min_growth(difference.seeds):
        options.append(held_out(growth))
    # Where neither is enough alone, take twice the seeds that the largest split would need.
    if not options and (seeds := min_seeds(max_growth)):
        options.append(f"{2 * seeds} seeds with {held_out(min_growth(2 * seeds) or max_growth)}")
    if not options:
        return f"Even {MAX_SEEDS} seeds with {held_out(max_growth)} would be unlikely to show its lead of {lead:+.3f}"
    return (
        f"If its lead of {lead:+.3f} holds, about {' or '.join(options)} would show it {POWER:.0%} of the time; "
        f"this run has {difference.seeds} seeds"
    )


def _rounded_up(count: float) -> int:
    """Round up to two digits, and to tens at least, so that no exact count of patients can be worked out from it.

    >>> _rounded_up(1234.5), _rounded_up(3)
    (1300, 10)
    """
    step = int(10 ** max(1, math.floor(math.log10(max(1, count))) - 1))
    return math.ceil(count / step) * step
