"""Rank an experiment's arms and baselines by their mean score, and say how each stands to the tuning split's choice."""

from collections.abc import Iterator, Sequence

import polars as pl

from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_over_outcomes, with_enough_cases
from repbench.evaluation.tables import RANKING, Row, build_table
from repbench.evaluation.terms import BETTER, IS_OVERALL, WORSE

OPPOSITE = {BETTER: WORSE, WORSE: BETTER}


def ranking_table(
    names: Sequence[str],
    candidate: str | None,
    scores: Sequence[OutcomeScores],
    verdicts: Sequence[pl.DataFrame],
    resampler: Resampler,
) -> pl.DataFrame:
    """Best first. A row's verdict is against the candidate, from the first of `verdicts` that compares the two."""
    scored = [name for name in names if with_enough_cases(scores, name)]
    usable = with_enough_cases(scores, *scored) if scored else []
    standings: dict[str, Row] = {}
    for name, standing in _against(candidate, pl.concat(verdicts).filter(IS_OVERALL)):
        standings.setdefault(name, standing)
    rows = (
        {"arm": name, "outcomes": len(usable), "candidate": candidate, **standings.get(name, {})}
        | (resampler.columns(mean_over_outcomes(usable, name)) if usable and name in scored else {})
        for name in names
    )
    return build_table(RANKING, rows).sort("value", descending=True, nulls_last=True, maintain_order=True)


def _against(candidate: str | None, verdicts: pl.DataFrame) -> Iterator[tuple[str, Row]]:
    """Each comparison with the candidate, turned round if need be so that the candidate is its reference."""
    for row in verdicts.to_dicts():
        name, verdict, numbers = row["arm"], row["verdict"], [row["delta"], row["ci_low"], row["ci_high"]]
        if name == candidate:
            name, verdict = row["reference"], OPPOSITE.get(verdict, verdict)
            numbers = [None if row[key] is None else -row[key] for key in ("delta", "ci_high", "ci_low")]
        elif row["reference"] != candidate:
            continue
        yield name, {"verdict": verdict, **dict(zip(("delta", "delta_low", "delta_high"), numbers, strict=True))}
