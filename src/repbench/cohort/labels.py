"""Label each admission for each outcome. Early means at or before the cut, and late means after it."""

import logging
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from repbench.cohort.concepts import ConceptCodes
from repbench.cohort.events import microseconds
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.sources.layout import SPLITS

log = logging.getLogger(__name__)

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LABEL_SCHEMA = pl.Schema({"admission_id": pl.Int64, "outcome": pl.String, "value": pl.Float64})
OUTCOME_SUMMARY: dict[str, type[pl.DataType]] = {
    "outcome": pl.String,
    "task": pl.String,
    **{
        f"{count}{suffix}": pl.Int64
        for suffix in ("", *(f"_{name}" for name in SPLITS))
        for count in ("eligible", "positive")
    },
    **dict.fromkeys(("left_out_early", "left_out_unmeasured", "implausible_values", "values_in_other_units"), pl.Int64),
    "note": pl.String,
}


@dataclass(frozen=True)
class Labelled:
    labels: pl.DataFrame
    summary: pl.DataFrame


def label_cohort(
    admissions: pl.DataFrame,
    shards: Iterable[pl.DataFrame],
    codes: pl.DataFrame,
    outcomes: Mapping[str, Outcome],
    concepts: Mapping[str, Concept],
    observation_hours: float,
    onsets_by_storetime: bool,
    own: Mapping[str, tuple[pl.DataFrame, Mapping[str, int]]] | None = None,
) -> Labelled:
    """`own` holds the user's labels for each outcome that comes from a file, and the counts of rows left out."""
    needed = sorted({name for outcome in outcomes.values() for name in outcome.concepts} & set(concepts))
    found = {name: ConceptCodes(concepts[name], codes) for name in needed}
    cut, onset = microseconds(observation_hours), "offset" if onsets_by_storetime else "onset"
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in needed}
    for events in shards:
        for name in needed:
            parts[name].append(_digest(found[name].rows(events), cut, onset))
    digests = {name: pl.concat(frames) for name, frames in parts.items()}

    labels, summary = [LABEL_SCHEMA.to_frame()], []
    for name, outcome in outcomes.items():
        if note := _unsupported(outcome, digests, admissions):
            log.warning("No labels for %s: %s", name, note)
            verdicts = admissions.select("admission_id", value=pl.lit(None, pl.Float64), early=False)
        elif outcome.kind == "labels":
            given, left_out = (own or {})[name]
            verdicts = given.with_columns(early=False)
            note = "; ".join(f"rows {reason}: {count:,} left out" for reason, count in left_out.items()) or None
        else:
            verdicts = _verdicts(outcome, admissions, digests)
        eligible = verdicts.filter(~pl.col("early"), pl.col("value").is_not_null())
        labels.append(eligible.select("admission_id", outcome=pl.lit(name), value="value").sort("admission_id"))
        early, used = int(verdicts["early"].sum()), [digests[c] for c in set(outcome.concepts) if c in digests]
        summary.append(
            {
                "outcome": name,
                "task": outcome.task,
                **_counts(eligible.join(admissions, on="admission_id"), outcome),
                "left_out_early": early,
                "left_out_unmeasured": len(admissions) - len(eligible) - early,
                "implausible_values": sum(digest["implausible"].sum() for digest in used),
                "values_in_other_units": sum(digest["other_unit"].sum() for digest in used),
                "note": note,
            }
        )
    return Labelled(pl.concat(labels), pl.DataFrame(summary, schema=OUTCOME_SUMMARY))


def _counts(eligible: pl.DataFrame, outcome: Outcome) -> dict[str, int | None]:
    counts: dict[str, int | None] = {}
    for suffix, rows in {"": eligible, **{f"_{name}": eligible.filter(split=name) for name in SPLITS}}.items():
        counts[f"eligible{suffix}"] = len(rows)
        counts[f"positive{suffix}"] = int(rows["value"].sum()) if outcome.task == "binary" else None
    return counts


def _digest(rows: pl.DataFrame, cut: int, onset: str) -> pl.DataFrame:
    """All that any kind of outcome needs of one concept, per admission."""
    early, late = (pl.col("value").filter(period) for period in (pl.col("offset") <= cut, pl.col("offset") > cut))
    return rows.group_by("admission_id").agg(
        pl.col("implausible", "other_unit").sum(),
        early_min=early.min(),
        early_max=early.max(),
        late_min=late.min(),
        late_max=late.max(),
        began_early=pl.col(onset).min() <= cut,
        onsets=pl.col(onset).unique().sort(),
    )


def _unsupported(outcome: Outcome, digests: Mapping[str, pl.DataFrame], admissions: pl.DataFrame) -> str | None:
    """Why the data can't label this outcome. Without this, an onset that is never recorded would read as negative."""
    if outcome.kind == "death" and not admissions["died"].any():
        return "the cohort records no death, by the site's death or died_at_discharge patterns"
    for concept in outcome.concepts:
        if concept not in digests:
            return f"the site has no concept {concept}"
        if digests[concept].is_empty():
            return f"no event in the cohort matches the concept {concept}"
        if (
            outcome.kind not in ("onset", "stay")
            and not digests[concept].select(pl.coalesce("early_max", "late_max").count()).item()
        ):
            return f"the concept {concept} has no plausible value in a unit that the site lists"
    return None


def _verdicts(outcome: Outcome, admissions: pl.DataFrame, digests: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Every admission's `value`, null where it can't be known, and whether it had the outcome `early`."""
    table = admissions.select("admission_id", "died", stay=pl.col("discharged") - pl.col("admitted"))
    for concept in dict.fromkeys(outcome.concepts):
        digest = digests[concept].select("admission_id", pl.struct(pl.all()).alias(f"concept:{concept}"))
        table = table.join(digest, on="admission_id", how="left")

    def of(concept: str | None, field: str) -> pl.Expr:
        return pl.col(f"concept:{concept}").struct.field(field)

    def crossed(period: str) -> list[pl.Expr]:
        # The limit is rounded as the values were: 5.1 in float32 is below 5.1 in float64.
        return [
            COMPARISONS[sign](of(concept, f"{period}_{'min' if '<' in sign else 'max'}"), pl.lit(limit, pl.Float32))
            for concept, sign, limit in outcome.conditions
        ]

    early = pl.lit(False)
    match outcome.kind:
        case "death":
            value = pl.col("died")
        case "stay":
            length = pl.col("stay").dt.total_microseconds()
            if outcome.between:
                length = _time_between(*(of(concept, "onsets") for concept in outcome.between))
            value = length > microseconds(outcome.over_hours) if outcome.over_hours else length / microseconds(1)
        case "onset":
            early = of(outcome.concept, "began_early")
            value = early.is_not_null()
        case "threshold":
            # max_horizontal skips nulls, so one late measurement of either concept is enough.
            early, value = (pl.max_horizontal(crossed(period)) for period in ("early", "late"))
        case "max" | "min":
            # Through text, so that a charted 5.1 comes out as 5.1.
            value = of(outcome.concept, f"late_{outcome.kind}").cast(pl.String)
    return table.select("admission_id", value=value.cast(pl.Float64), early=early.fill_null(False))


def _time_between(starts: pl.Expr, ends: pl.Expr) -> pl.Expr:
    """The summed length of the spells, or null unless each start has an end."""
    paired = (starts.list.len() == ends.list.len()) & (starts.list.first() <= ends.list.first())
    return pl.when(paired).then(ends.list.sum() - starts.list.sum())
