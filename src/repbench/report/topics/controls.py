"""Appendix C: is it the grouping of codes that matters, or only that there are fewer of them?"""

import polars as pl

from repbench.evaluation.terms import BETTER, EQUIVALENT, UNDETERMINED, WORSE

GROUPING = "the grouping matters: better than both controls"
FREQUENCIES = "matching frequencies suffices: better than the randomized control, and equivalent to the other"
ONLY_RANDOMIZED = "better than the randomized control, and undetermined against the other"
COMPRESSION = "having fewer codes suffices: equivalent to the randomized control"
CONTROL_WINS = "worse than a control"


def reading(against_randomized: str, against_freqmatched: str) -> str:
    """The paper's rule, but a match takes a verdict of equivalence and not just the lack of a difference.

    >>> reading(BETTER, BETTER), reading(UNDETERMINED, BETTER)
    ('the grouping matters: better than both controls', 'undetermined')
    """
    if WORSE in (against_randomized, against_freqmatched):
        return CONTROL_WINS
    if against_randomized == BETTER:
        return {BETTER: GROUPING, EQUIVALENT: FREQUENCIES}.get(against_freqmatched, ONLY_RANDOMIZED)
    return COMPRESSION if against_randomized == EQUIVALENT else UNDETERMINED


def controls_table(verdicts: pl.DataFrame, randomized: str, freqmatched: str) -> pl.DataFrame:
    """`verdicts` are on the mapped arm, with each control in turn as the reference."""
    of = {(outcome, control): own for outcome, control, own in verdicts["outcome", "reference", "verdict"].rows()}
    readings = {outcome: reading(of[outcome, randomized], of[outcome, freqmatched]) for outcome, _ in of}
    table = verdicts.with_columns(reading=pl.col("outcome").replace_strict(readings))
    return table.sort(pl.col("outcome").cast(pl.Enum(list(readings))), maintain_order=True)
