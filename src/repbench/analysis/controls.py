"""Appendix C: is it the grouping of codes that matters, or only that there are fewer of them?"""

import polars as pl

from repbench.analysis.differences import HIGHER, IS_HEADLINE, LOWER, UNTESTED, directions
from repbench.analysis.schemas import schema_of

GROUPING = "the grouping matters: both controls fall short"
FREQUENCIES = "matching frequencies may suffice: only the randomized control falls short"
COMPRESSION = "nothing to credit to the grouping: the randomized control does not clearly fall short"
CONTROL_WINS = "a control scores higher"


def reading(against_randomized: str, against_freqmatched: str) -> str:
    """The paper's rule, with "may" where it takes the lack of a difference for a match.

    >>> reading(HIGHER, HIGHER)
    'the grouping matters: both controls fall short'
    """
    both = (against_randomized, against_freqmatched)
    if UNTESTED in both:
        return UNTESTED
    if LOWER in both:
        return CONTROL_WINS
    if against_randomized != HIGHER:
        return COMPRESSION
    return GROUPING if against_freqmatched == HIGHER else FREQUENCIES


def controls_table(tests: pl.DataFrame, randomized: str, freqmatched: str, confidence: float) -> pl.DataFrame:
    """`tests` are adjusted comparisons of the mapped arm, with each control in turn as the reference."""
    tests, keys = tests.filter(IS_HEADLINE).rename({"reference": "control"}), ["outcome", "control"]
    found = directions(tests, keys, confidence).drop("delta")
    of = {(outcome, control): direction for outcome, control, direction in found.rows()}
    readings = {outcome: reading(of[outcome, randomized], of[outcome, freqmatched]) for outcome, _ in of}
    table = tests.join(found, on=keys, maintain_order="left")
    table = table.with_columns(reading=pl.col("outcome").replace_strict(readings))
    return table.sort(pl.col("outcome").cast(pl.Enum(list(readings))), maintain_order=True).select(
        list(schema_of("controls"))
    )
