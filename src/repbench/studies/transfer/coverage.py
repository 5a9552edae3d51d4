"""How much of a site's events a frozen vocabulary has tokens for."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from repbench.cohort.events import BODY_SLOT
from repbench.config.arms import Tokenization
from repbench.tokens.fit import is_tokenized
from repbench.tokens.reconcile import CONVERTED, KNOWN, OTHER_UNIT, Matches


def events_by_code(events: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    """Count one shard's events of these admissions, by the `number` of their code."""
    body = events.filter(slot=BODY_SLOT).join(admissions, on="admission_id", how="semi")
    return body.group_by(number=pl.col("code").cast(pl.Int64)).agg(events=pl.len().cast(pl.Int64))


def coverage(matches: Matches, spec: Tokenization, event_counts: Iterable[pl.DataFrame]) -> dict[str, int]:
    """Count the codes and events that the tokenization reads, by how they match. The prefix and discharge stay out."""
    codes = matches.codes.with_columns(number=pl.int_range(pl.len())).filter(is_tokenized(spec))
    used = codes.join(pl.concat(event_counts).group_by("number").sum(), on="number")
    events, match = pl.col("events"), pl.col("match_kind")
    return used.select(
        codes=pl.len(),
        codes_known=match.is_in([KNOWN, CONVERTED]).sum(),
        events=events.sum(),
        events_known=events.filter(match.is_in([KNOWN, CONVERTED])).sum(),
        events_converted=events.filter(match == CONVERTED).sum(),
        events_other_unit=events.filter(match == OTHER_UNIT).sum(),
    ).row(0, named=True)


def patients_covered(
    matches: Matches, spec: Tokenization, events: pl.DataFrame, admissions: pl.DataFrame
) -> Counter[str]:
    """The patients behind each of `coverage`'s counts of events, in one shard. The report masks small ones."""
    codes = matches.codes.with_columns(number=pl.int_range(pl.len(), dtype=pl.Int32)).filter(is_tokenized(spec))
    used = events.filter(slot=BODY_SLOT).select("admission_id", number="code").unique().join(codes, on="number")
    patient, match = pl.col("subject_id"), pl.col("match_kind")
    counts = used.join(admissions.select("admission_id", patient), on="admission_id").select(
        patients=patient.n_unique(),
        patients_known=patient.filter(match.is_in([KNOWN, CONVERTED])).n_unique(),
        patients_converted=patient.filter(match == CONVERTED).n_unique(),
        patients_other_unit=patient.filter(match == OTHER_UNIT).n_unique(),
        patients_unknown=patient.filter(~match.is_in([KNOWN, CONVERTED])).n_unique(),
    )
    return Counter(counts.row(0, named=True))
