"""How much of a site's events a frozen vocabulary has tokens for."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from repbench.cohort.events import BODY_SLOT
from repbench.config.arms import Tokenization
from repbench.tokens.fit import is_tokenized
from repbench.tokens.reconcile import CONVERTED, KNOWN, OTHER_UNIT, Matches

MATCH = pl.col("match_kind")
IS_KNOWN = (MATCH == KNOWN) | (MATCH == CONVERTED)
KINDS = {"known": IS_KNOWN, "converted": MATCH == CONVERTED, "other_unit": MATCH == OTHER_UNIT}


def events_by_code(events: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    """Count one shard's events of these admissions, by the `number` of their code."""
    body = events.filter(slot=BODY_SLOT).join(admissions, on="admission_id", how="semi")
    return body.group_by(number=pl.col("code").cast(pl.Int64)).agg(events=pl.len().cast(pl.Int64))


def coverage(matches: Matches, spec: Tokenization, event_counts: Iterable[pl.DataFrame]) -> dict[str, int]:
    """Count the codes and events that the tokenization reads, by how they match. The prefix and discharge stay out."""
    codes = matches.codes.with_columns(number=pl.int_range(pl.len())).filter(is_tokenized(spec))
    used = codes.join(pl.concat(event_counts).group_by("number").sum(), on="number")
    by_kind = {f"events_{kind}": pl.col("events").filter(test).sum() for kind, test in KINDS.items()}
    counts = used.select(codes=pl.len(), codes_known=IS_KNOWN.sum(), events=pl.sum("events"), **by_kind)
    return counts.row(0, named=True)


def patients_covered(
    matches: Matches, spec: Tokenization, events: pl.DataFrame, admissions: pl.DataFrame
) -> Counter[str]:
    """The patients behind each of `coverage`'s counts of events, in one shard. The report masks small ones."""
    codes = matches.codes.with_columns(number=pl.int_range(pl.len(), dtype=pl.Int32)).filter(is_tokenized(spec))
    used = events.filter(slot=BODY_SLOT).select("admission_id", number="code").unique().join(codes, on="number")
    used = used.join(admissions.select("admission_id", "subject_id"), on="admission_id")
    kinds = KINDS | {"unknown": ~IS_KNOWN}
    by_kind = {f"patients_{kind}": pl.col("subject_id").filter(test).n_unique() for kind, test in kinds.items()}
    return Counter(used.select(patients=pl.n_unique("subject_id"), **by_kind).row(0, named=True))
