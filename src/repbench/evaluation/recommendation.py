"""Which arm to use: the best on the tuning split, if it is shown to beat untrained weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from repbench.evaluation.resampling import Resampler
from repbench.evaluation.sample_size import what_would_settle
from repbench.evaluation.scores import OutcomeScores, mean_score, with_enough_cases
from repbench.evaluation.terms import BETTER, EQUIVALENT, IS_OVERALL, ONE_SEED, UNTRAINED, WORSE
from repbench.evaluation.verdicts import compared
from repbench.io.schemas import FEW_CASES, by_outcome, case_patients
from repbench.report.table_files import table_of


def best_on_tuning(
    probes: Mapping[str, pl.DataFrame], tuning_labels: pl.DataFrame, tasks: Mapping[str, str]
) -> dict[str, Any]:
    """The arm with the best mean tuning score, over all its seeds' rows of `probes`. The first arm takes a tie."""
    if not probes:
        return {"candidate": None, "note": "every arm is a control"}
    labels = by_outcome(tuning_labels.rename({"value": "label"}))
    enough = [name for name, task in tasks.items() if case_patients(labels[name], task) >= FEW_CASES]
    scores = pl.concat(frame.with_columns(candidate=pl.lit(arm)) for arm, frame in probes.items())
    scores = scores.filter(pl.col("outcome").is_in(enough), pl.col("tuning_score").is_not_null().all().over("outcome"))
    if scores.is_empty():
        why = f"no outcome has a score and the cases of {FEW_CASES} patients in the tuning split"
        return {"candidate": None, "note": f"{why}. That takes more patients; more seeds would not help"}
    means = scores.group_by("candidate", maintain_order=True).agg(
        pl.mean("tuning_score"), tuning_outcomes=pl.n_unique("outcome")
    )
    best = int(np.argmax(means["tuning_score"].to_numpy().round(12)))
    return means.row(best, named=True) | {"candidates": len(probes)}


def recommended_table(
    experiment: str,
    choice: Mapping[str, Any],
    scores: Sequence[OutcomeScores],
    tables: Mapping[str, pl.DataFrame],
    arms: Sequence[str],
    resampler: Resampler,
    patients: int,
) -> pl.DataFrame:
    """`tables` hold the verdicts, and the candidate's against the baselines. `patients` are those held out."""
    row, candidate = {"experiment": experiment, **choice}, choice["candidate"]
    if not candidate:
        return table_of("recommended", [row])
    if usable := with_enough_cases(scores, candidate):
        mean = mean_score(usable, candidate)
        row["outcomes"], row["value"] = len(usable), mean.value
        row["ci_low"], row["ci_high"] = resampler.interval(mean)
    for own in tables["verdicts"].filter(IS_OVERALL, arm=candidate).to_dicts():
        row |= {name: own[name] for name in ("reference", "delta", "verdict")}

    lead = next(iter(tables["baselines"].filter(IS_OVERALL, reference=UNTRAINED).to_dicts()), None)
    if not lead:
        row["note"] = f"an arm must be shown to beat {UNTRAINED}, which was not run. Add it to baselines"
    elif lead["verdict"] == BETTER:
        row["arm"] = candidate
    elif lead["delta"] is None:
        row["note"] = f"against {UNTRAINED}, {lead['note']}. That takes more patients; more seeds would not help"
    else:
        both = with_enough_cases(scores, candidate, UNTRAINED)
        difference = compared([candidate], [UNTRAINED], both, arms, resampler)[1]
        error = np.nanstd(mean_score(both, candidate).minus(mean_score(both, UNTRAINED)).resampled, ddof=1)
        family = lead["comparisons"] or choice["candidates"] * tables["baselines"]["reference"].n_unique()
        advice = what_would_settle(lead["delta"], difference, float(error), family, resampler.settings, patients)
        standing = {WORSE: "is worse than", EQUIVALENT: "is equivalent to"}.get(lead["verdict"], "is not shown to beat")
        why = f"{candidate}, the tuning split's choice, {standing} {UNTRAINED}" if difference else ONE_SEED
        row["note"] = f"{why}. {advice}"
    return table_of("recommended", [row])
