"""Work out each kind of label from a summary of its concepts.

Times are microseconds since admission. "Early" is at or before the prediction time, and "late" is after it.
"""

from collections.abc import Mapping

import polars as pl

from repbench.cohort.concepts import Survey, with_lengths
from repbench.cohort.events import microseconds
from repbench.cohort.value_checks import COMPARISONS, codes_without_negatives, flag_codes
from repbench.config.outcomes import Outcome


def summarize_concept(
    rows: pl.DataFrame, survey: Survey, prediction_time: int, onsets_as_stored: bool, with_onsets: bool
) -> pl.DataFrame:
    """For each admission, all that any kind of outcome needs of one concept's `rows`."""
    code, known, began = pl.col("code"), pl.col("offset"), pl.col("onset")
    is_implausible = pl.col("implausible") | (code.is_in(codes_without_negatives(survey)) & (pl.col("value") < 0))
    is_absent = code.is_in(flag_codes(survey)) & pl.col("value").eq_missing(0)
    is_outside = known.is_null() | began.is_null()
    value = pl.when(~is_implausible, ~is_outside).then("converted")
    rows = rows.with_columns(
        implausible=is_implausible.fill_null(False),
        outside=is_outside,
        early=pl.when(known <= prediction_time).then(value),
        late=pl.when(known > prediction_time).then(value),
        # A treatment with one placeholder time was still given, so its other time stands in.
        began=pl.when(~is_absent).then(known if onsets_as_stored else pl.coalesce(began, known)),
    )
    return rows.group_by("admission_id").agg(
        implausible_values=pl.sum("implausible"),
        values_in_other_units=pl.sum("other_unit"),
        events_outside_stay=pl.sum("outside"),
        early_min=pl.min("early"),
        early_max=pl.max("early"),
        late_min=pl.min("late"),
        late_max=pl.max("late"),
        began=pl.min("began"),
        **({"onsets": pl.col("began").drop_nulls().unique().sort()} if with_onsets else {}),
    )


def label_admissions(
    outcome: Outcome,
    admissions: pl.DataFrame,
    summaries: Mapping[str, pl.DataFrame],
    prediction_time: int,
    keep_settled: bool,
) -> pl.DataFrame:
    """Every admission's `value`, null where it can't be known, and whether its outcome was settled `early`."""
    table = with_lengths(admissions).with_columns(admissions.select("died", "undated_discharge"))
    for concept, summary in summaries.items():
        fields = summary.select("admission_id", pl.struct(pl.all()).alias(f"concept:{concept}"))
        table = table.join(fields, on="admission_id", how="left")

    def summary_field(concept: str | None, field: str) -> pl.Expr:
        return pl.col(f"concept:{concept}").struct.field(field)

    def meets_limit(period: str) -> list[pl.Expr]:
        # The limit is rounded as the values were: 5.1 in float32 is below 5.1 in float64.
        return [
            COMPARISONS[sign](
                summary_field(concept, f"{period}_{'min' if '<' in sign else 'max'}"), pl.lit(limit, pl.Float32)
            )
            for concept, sign, limit in outcome.conditions
        ]

    early, settled = pl.lit(False), pl.col("length") <= prediction_time
    match outcome.kind:
        case "death":
            value = pl.col("died")
        case "stay":
            length: pl.Expr = pl.when(~pl.col("undated_discharge")).then("length")
            so_far = pl.lit(prediction_time)
            if outcome.between:
                starts, ends = (summary_field(concept, "onsets") for concept in outcome.between)
                length, (so_far, is_open) = _time_between(starts, ends), _time_so_far(starts, ends, prediction_time)
                settled |= ~is_open & (starts.list.first() <= prediction_time)
                # Only the future tells whether someone who is not there at the prediction time will come at all.
                length = pl.when(is_open | keep_settled).then(length)
            if outcome.over_hours:
                settled |= so_far >= microseconds(outcome.over_hours)
            value = length > microseconds(outcome.over_hours) if outcome.over_hours else length / microseconds(1)
        case "onset":
            early = summary_field(outcome.concept, "began") <= prediction_time
            value = early.is_not_null()
        case "threshold":
            # max_horizontal skips nulls, so one late measurement of either concept is enough.
            early, value = (pl.max_horizontal(meets_limit(period)) for period in ("early", "late"))
        case "max" | "min":
            # Through text, so that a charted 5.1 comes out as 5.1.
            value = summary_field(outcome.concept, f"late_{outcome.kind}").cast(pl.String)
    early = early if keep_settled else early | settled
    return table.select("admission_id", value=value.cast(pl.Float64), early=early.fill_null(False))


def _time_between(starts: pl.Expr, ends: pl.Expr) -> pl.Expr:
    """The summed length of the intervals, such as ICU stays, or null unless each start has an end."""
    paired = (starts.list.len() == ends.list.len()) & (starts.list.first() <= ends.list.first())
    return pl.when(paired).then(ends.list.sum() - starts.list.sum())


def _time_so_far(starts: pl.Expr, ends: pl.Expr, prediction_time: int) -> tuple[pl.Expr, pl.Expr]:
    """The summed length of the intervals up to the prediction time, and whether one is open then."""
    begun, ended = (times.list.filter(pl.element() <= prediction_time) for times in (starts, ends))
    is_open = begun.list.len() > ended.list.len().fill_null(0)
    return ended.list.sum().fill_null(0) + is_open.cast(pl.Int64) * prediction_time - begun.list.sum(), is_open
