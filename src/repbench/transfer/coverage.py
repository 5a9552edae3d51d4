"""How much of a site's events a frozen vocabulary has tokens for."""

from collections.abc import Iterable

import polars as pl

from repbench.cohort.events import BODY_SLOT
from repbench.config.arms import Tokenization
from repbench.tokens.fit import in_timeline
from repbench.transfer.reconciling import CONVERTED, KNOWN, OTHER_UNIT, Matches


def events_by_code(events: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    own = events.filter(slot=BODY_SLOT).join(admissions, on="admission_id", how="semi")
    return own.group_by(number=pl.col("code").cast(pl.Int64)).agg(events=pl.len().cast(pl.Int64))


def coverage(matches: Matches, spec: Tokenization, counted: Iterable[pl.DataFrame]) -> dict[str, int]:
    """Over the events that the tokenization reads, without the prefix and the discharge."""
    codes = matches.codes.with_columns(number=pl.int_range(pl.len())).filter(in_timeline(spec))
    used = codes.join(pl.concat(counted).group_by("number").sum(), on="number")
    events, fate = pl.col("events"), pl.col("fate")
    return used.select(
        codes=pl.len(),
        codes_known=fate.is_in([KNOWN, CONVERTED]).sum(),
        events=events.sum(),
        events_known=events.filter(fate.is_in([KNOWN, CONVERTED])).sum(),
        events_converted=events.filter(fate == CONVERTED).sum(),
        events_other_unit=events.filter(fate == OTHER_UNIT).sum(),
    ).row(0, named=True)
