"""Label each admission for each outcome. Early means at or before the cut, and late means after it."""

import logging
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.outcomes import Outcome
from repbench.config.site import Concept, matching
from repbench.sources.layout import SPLITS

log = logging.getLogger(__name__)

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LABEL_SCHEMA = pl.Schema({"admission_id": pl.Int64, "outcome": pl.String, "value": pl.Float64})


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
) -> Labelled:
    names = codes["code"].to_list()
    number_of = {code: number for number, code in enumerate(names) if codes["role"][number] == "event"}
    needed = sorted({name for outcome in outcomes.values() for name in outcome.concepts} & set(concepts))
    numbers = {name: [number_of[code] for code in matching(number_of, concepts[name].codes)] for name in needed}
    onset = "offset" if onsets_by_storetime else "onset"
    cut = microseconds(observation_hours)
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in needed}
    for events in shards:
        for name in needed:
            rows = events.filter(pl.col("code").is_in(numbers[name]), slot=BODY_SLOT)
            parts[name].append(_digest(rows, concepts[name], cut, onset))
    digests = {name: pl.concat(frames) for name, frames in parts.items()}

    labels, summary = [LABEL_SCHEMA.to_frame()], []
    for name, outcome in outcomes.items():
        if reason := _unsupported(outcome, digests):
            log.warning("No labels for %s: %s", name, reason)
            verdicts = admissions.select("admission_id", value=pl.lit(None, pl.Float64), early=False)
        else:
            verdicts = _verdicts(outcome, admissions, digests)
        eligible = verdicts.filter(~pl.col("early"), pl.col("value").is_not_null())
        labels.append(eligible.select("admission_id", outcome=pl.lit(name), value="value").sort("admission_id"))
        by_split = eligible.join(admissions, on="admission_id")["split"]
        early = int(verdicts["early"].sum())
        summary.append(
            {
                "outcome": name,
                "task": outcome.task,
                "eligible": len(eligible),
                "positive": int(eligible["value"].sum()) if outcome.task == "binary" else None,
                **{f"eligible_{split}": int((by_split == split).sum()) for split in SPLITS},
                "left_out_early": early,
                "left_out_unmeasured": len(admissions) - len(eligible) - early,
                "implausible_values": sum(digests[c]["implausible"].sum() for c in outcome.concepts if c in digests),
                "note": reason,
            }
        )
    overrides = {"positive": pl.Int64, "note": pl.String}
    return Labelled(pl.concat(labels), pl.DataFrame(summary, schema_overrides=overrides, infer_schema_length=None))


def _digest(rows: pl.DataFrame, concept: Concept, cut: int, onset: str) -> pl.DataFrame:
    """All that any kind of outcome needs of one concept, per admission."""
    value = pl.col("value")
    plausible = value.is_not_null()
    if concept.plausible:
        lowest, highest = (pl.lit(limit, pl.Float32) for limit in concept.plausible)
        plausible &= value.is_between(lowest, highest)
    early, late = (value.filter(plausible, period) for period in (pl.col("offset") <= cut, pl.col("offset") > cut))
    return rows.group_by("admission_id").agg(
        early_min=early.min(),
        early_max=early.max(),
        late_min=late.min(),
        late_max=late.max(),
        began_early=pl.col(onset).min() <= cut,
        onsets=pl.col(onset).unique().sort(),
        implausible=(value.is_not_null() & ~plausible).sum(),
    )


def _unsupported(outcome: Outcome, digests: Mapping[str, pl.DataFrame]) -> str | None:
    """Why the data can't label this outcome. Without this, an onset that is never recorded would read as negative."""
    for concept in outcome.concepts:
        if concept not in digests:
            return f"the site has no concept {concept}"
        if digests[concept].is_empty():
            return f"no event in the cohort matches the concept {concept}"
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
