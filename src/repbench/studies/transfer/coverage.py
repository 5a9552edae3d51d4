"""How much of a site's events a frozen vocabulary has tokens for."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from repbench.cohort.events import BODY_SLOT
from repbench.config.arms import Tokenization
from repbench.tokens.fit import in_timeline
from repbench.tokens.reconcile import CONVERTED, KNOWN, OTHER_UNIT, Matches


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


def patients_covered(
    matches: Matches, spec: Tokenization, events: pl.DataFrame, admissions: pl.DataFrame
) -> Counter[str]:
    """The patients behind each of those counts of events, in one shard. The report masks by these."""
    codes = matches.codes.with_columns(number=pl.int_range(pl.len(), dtype=pl.Int32)).filter(in_timeline(spec))
    used = events.filter(slot=BODY_SLOT).select("admission_id", number="code").unique().join(codes, on="number")
    patient, fate = pl.col("subject_id"), pl.col("fate")
    counts = used.join(admissions.select("admission_id", patient), on="admission_id").select(
        patients=patient.n_unique(),
        patients_known=patient.filter(fate.is_in([KNOWN, CONVERTED])).n_unique(),
        patients_converted=patient.filter(fate == CONVERTED).n_unique(),
        patients_other_unit=patient.filter(fate == OTHER_UNIT).n_unique(),
        patients_unknown=patient.filter(~fate.is_in([KNOWN, CONVERTED])).n_unique(),
    )
    return Counter(counts.row(0, named=True))
