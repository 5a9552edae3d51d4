"""Work out each kind of label from a summary of its concepts, or from the patient's stays.

Times are microseconds since admission. "Early" is at or before a sample's prediction time, which is when `elapsed`
have passed. "Late" is after it, up to any horizon.
"""

from collections.abc import Mapping

import polars as pl

from repbench.cohort.concepts import Survey
from repbench.cohort.events import microseconds
from repbench.cohort.value_checks import codes_without_negatives, flag_codes, meets
from repbench.config.outcomes import Outcome

ELAPSED = pl.col("elapsed")
# In float32, 1.3 less 1.0 is below 0.3.
RISE_DECIMALS = 5


def usable_values(rows: pl.DataFrame, survey: Survey, onsets_as_stored: bool) -> pl.DataFrame:
    """One concept's `rows`, with a `value` where that can make a label, and when each `began`."""
    code, known, began = pl.col("code"), pl.col("offset"), pl.col("onset")
    is_implausible = pl.col("implausible") | (code.is_in(codes_without_negatives(survey)) & (pl.col("value") < 0))
    is_absent = code.is_in(flag_codes(survey)) & pl.col("value").eq_missing(0)
    is_outside = known.is_null() | began.is_null()
    return rows.select(
        "admission_id",
        "offset",
        "other_unit",
        implausible=is_implausible.fill_null(False),
        outside=is_outside,
        value=pl.when(~is_implausible, ~is_outside).then("converted"),
        # A treatment with one placeholder time was still given, so its other time stands in.
        began=pl.when(~is_absent).then(known if onsets_as_stored else pl.coalesce(began, known)),
    )


def summarize_admissions(rows: pl.DataFrame, with_onsets: bool) -> pl.DataFrame:
    """For each admission, its counts of `usable_values`, and when the concept first began."""
    return rows.group_by("admission_id").agg(
        implausible_values=pl.sum("implausible"),
        values_in_other_units=pl.sum("other_unit"),
        events_outside_stay=pl.sum("outside"),
        values=pl.count("value"),
        began=pl.min("began"),
        **({"onsets": pl.col("began").drop_nulls().unique().sort()} if with_onsets else {}),
    )


def summarize_samples(rows: pl.DataFrame, samples: pl.DataFrame, horizon_hours: float | None) -> pl.DataFrame:
    """For each sample, the extremes of its early and its late values, and the most that an early one had risen."""
    known, value = pl.col("offset"), pl.col("value")
    # Of two values at one moment, neither has risen from the other.
    rows = rows.drop_nulls("value").sort("admission_id", "offset", "value", descending=[False, False, True])
    rise, ratio = _rise(value.cum_min().over("admission_id"), value)
    rows = rows.select("admission_id", known, value, rise=rise, ratio=ratio)
    is_early = known <= ELAPSED
    is_late = ~is_early & (known <= ELAPSED + microseconds(horizon_hours)) if horizon_hours else ~is_early
    return (
        rows.join(samples.select("sample_id", "admission_id", ELAPSED), on="admission_id")
        .with_columns(pl.when(is_early).then(pl.col("value", "rise", "ratio")).name.prefix("early_"))
        .with_columns(late=pl.when(is_late).then(value))
        .group_by("sample_id")
        .agg(
            pl.max("early_rise", "early_ratio"),
            early_min=pl.min("early_value"),
            early_max=pl.max("early_value"),
            late_min=pl.min("late"),
            late_max=pl.max("late"),
        )
    )


def label_samples(
    outcome: Outcome, samples: pl.DataFrame, summaries: Mapping[str, pl.DataFrame], keep_settled: bool
) -> pl.DataFrame:
    """Add each sample's `value`, null where it can't be known, and whether its outcome was settled `early`.

    `at_risk` is what can be told at the prediction time of whether a sample will have a label. `samples` come from
    `with_follow_up`, and `summaries` are by concept.
    """
    table = samples
    for concept, summary in summaries.items():
        fields = summary.select("sample_id", pl.struct(pl.all()).alias(f"concept:{concept}"))
        table = table.join(fields, on="sample_id", how="left", maintain_order="left")

    def field(name: str, concept: str | None = outcome.concept) -> pl.Expr:
        return pl.col(f"concept:{concept}").struct.field(name)

    def meets_limit(period: str) -> list[pl.Expr]:
        return [
            meets(each, field(f"{period}_min" if "<" in each.comparison else f"{period}_max", each.concept))
            for each in outcome.conditions
        ]

    def in_horizon(time: pl.Expr) -> pl.Expr:
        hours = outcome.horizon_hours
        return (time <= ELAPSED + microseconds(hours)).fill_null(False) if hours else time.is_not_null()

    def has_risen(rise: pl.Expr, ratio: pl.Expr) -> pl.Expr:
        limits = ((rise, outcome.by), (ratio, outcome.times))
        return pl.any_horizontal((change >= limit).fill_null(False) for change, limit in limits if limit)

    def or_left_alive(value: pl.Expr) -> pl.Expr:
        """With a horizon, leaving alive within it is a negative even without a late measurement."""
        has_left = in_horizon(pl.col("length")) & ~pl.col("died") & ~pl.col("undated_discharge")
        return pl.coalesce(value, pl.when(has_left).then(False)) if outcome.horizon_hours else value

    early, can_happen, value = pl.lit(False), pl.lit(True), pl.lit(None)
    settled = (pl.col("length") <= ELAPSED).fill_null(False) & (not outcome.looks_past_discharge)
    is_dated, is_dead = ~pl.col("undated_discharge"), pl.col("death") <= ELAPSED
    match outcome.kind:
        case "death" if outcome.anywhere:
            early, value = is_dead, pl.when(is_dated & ~pl.col("death_untimed")).then(in_horizon(pl.col("death")))
        case "death" if outcome.horizon_hours:
            dies = pl.when(pl.col("length").is_null()).then(True).otherwise("died") & in_horizon(pl.col("death"))
            value = pl.when(is_dated, pl.col("died").is_not_null()).then(dies)
        case "death":
            value = pl.col("died")
        case "readmission":
            early = is_dead | pl.col("transferred")
            value = pl.when(pl.col("died").is_not_null()).then(in_horizon(pl.col("next_admission")))
        case "stay":
            length, so_far = pl.when(is_dated).then("length").alias("length"), ELAPSED
            if outcome.between:
                starts, ends = (field("onsets", concept) for concept in outcome.between)
                (so_far, is_open), length = _time_so_far(starts, ends), _time_between(starts, ends)
                settled |= ~is_open & (starts.list.first() <= ELAPSED)
                # Only the future tells whether someone who is not there at the prediction time will come at all.
                can_happen = is_open | keep_settled
            if outcome.over_hours:
                settled |= so_far >= microseconds(outcome.over_hours)
            value = length > microseconds(outcome.over_hours) if outcome.over_hours else length / microseconds(1)
            if outcome.has_fixed_end:
                # One that is still open has lasted that long, or else it is censored.
                value = pl.when(pl.col("length").is_null()).then(True).otherwise(value)
        case "onset":
            early, value = field("began") <= ELAPSED, in_horizon(field("began"))
        case "threshold":
            # max_horizontal skips nulls, so one late measurement of either concept is enough.
            early = pl.max_horizontal(meets_limit("early"))
            value = or_left_alive(pl.max_horizontal(meets_limit("late")))
        case "rise":
            early, can_happen = has_risen(field("early_rise"), field("early_ratio")), field("early_min").is_not_null()
            rise, ratio = _rise(field("early_min"), field("late_max"))
            value = or_left_alive(pl.when(rise.is_not_null()).then(has_risen(rise, ratio)))
        case "max" | "min":
            # Through text, so that a charted 5.1 comes out as 5.1.
            value = field(f"late_{outcome.kind}").cast(pl.String)
    early, can_happen = (early if keep_settled else early | settled).fill_null(False), can_happen.fill_null(False)
    value = pl.when(can_happen).then(value.cast(pl.Float64))
    return table.select(*samples.columns, value=value, early=early, at_risk=can_happen & ~early)


def _rise(baseline: pl.Expr, value: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The value less the baseline, and the value over it."""
    baseline, value = baseline.cast(pl.Float64), value.cast(pl.Float64)
    return (value - baseline).round(RISE_DECIMALS), pl.when(baseline > 0).then(value / baseline).round(RISE_DECIMALS)


def _time_between(starts: pl.Expr, ends: pl.Expr) -> pl.Expr:
    """The summed length of the intervals, such as ICU stays, or null unless each ends before the next starts."""
    alternate = starts.list.concat(ends).list.sort().list.gather_every(2).list.sum() == starts.list.sum()
    paired = (starts.list.len() == ends.list.len()) & alternate
    return pl.when(paired).then(ends.list.sum() - starts.list.sum())


def _time_so_far(starts: pl.Expr, ends: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The summed length of the intervals up to the prediction time, and whether one is open then."""
    # Times count back from the prediction time here, so an open interval ends at 0.
    begun, ended = ((times - ELAPSED).list.filter(pl.element() <= 0) for times in (starts, ends))
    return ended.list.sum().fill_null(0) - begun.list.sum(), begun.list.len() > ended.list.len().fill_null(0)
