"""Find the values that must not make labels: those in a wrong or mixed unit, and zeros of unclear meaning."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from repbench.cohort.concepts import Survey, shows_scale, within
from repbench.config.concepts import KNOWN, unit_key
from repbench.config.outcomes import Condition
from repbench.config.patterns import UNKNOWN, unit_of

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# Real data has stray values, but not this many.
SUSPECT_SHARE = 0.05
# A few values that keep coming back are placeholders, or the bounds of an assay.
MIN_DISTINCT = 5
MIN_VALUES = 11
# Two units for one thing rarely differ by a smaller factor. Celsius and Fahrenheit do by 2.7.
MIN_UNIT_FACTOR = 2.5
# Split one bell curve in two, and the halves lie 2.7 of their standard deviations apart.
MIN_SEPARATION = 5
MANY_ZEROS = 0.25
NEGATIVE_SENTINELS = [-1.0, -9.0, -99.0]


@dataclass(frozen=True)
class ValueProblem:
    """Why some admissions' events of a concept can't be trusted. `cause` ends with the fix, and quotes no data."""

    cause: str
    admission_ids: pl.Series
    # If not, and many admissions have the problem, the others are not trusted either.
    is_isolated: bool = False


def unit_problems(name: str, survey: Survey) -> list[ValueProblem]:
    """The signs that some of the concept's values are in a wrong, mixed or unlisted unit."""
    concept, rows = survey.codes.concept, survey.admissions.filter(pl.col("values") > 0)
    unlisted = [number for number, conversion in survey.codes.conversions.items() if not conversion]
    in_unlisted = rows.filter(pl.col("code").is_in(unlisted))["admission_id"]
    problems = [
        ValueProblem(f"values of {name} are in a unit that the site doesn't list. Add it to units", in_unlisted, True)
    ]
    if concept.check_units:
        fix = "Give each unit a code of its own and a factor under units, or set check_units: false if they are right"
        if limits := concept.usual or concept.plausible:
            cause = f"values of {name} lie outside {limits[0]:g} to {limits[1]:g}, as in a wrong or mixed unit. {fix}"
            problems.append(ValueProblem(cause, _out_of_range(survey, limits)))
        if not concept.usual and _has_two_scales(rows.drop_nulls("median")):
            problems.append(
                ValueProblem(f"values of {name} are on two scales, as in mixed units. {fix}", rows["admission_id"])
            )
        units = {unit_key(unit_of(survey.codes.names[number])) for number in rows["code"].unique()}
        if not concept.units and len(units - {unit_key(UNKNOWN)}) > 1:
            cause = f"the codes of {name} name several units. List each under units, with its factor"
            problems.append(ValueProblem(cause, rows["admission_id"]))
    return [problem for problem in problems if len(problem.admission_ids)]


def _out_of_range(survey: Survey, limits: tuple[float, float]) -> pl.Series:
    """The admissions that have a code with many such values, or several values of a code and all of them such."""
    low, high = (pl.lit(limit, pl.Float32) for limit in limits)
    values = survey.values.filter(shows_scale()).with_columns(total=pl.sum("count").over("code"))
    # Another unit moves values to one side. Typing errors fall on both.
    outside = values.filter(~within(pl.col("converted"), limits), pl.col("total") >= MIN_VALUES)
    sides = outside.group_by("code", pl.col("converted") > high).agg(
        share=pl.sum("count") / pl.first("total"), distinct=pl.len()
    )
    is_varied = (pl.col("share") > SUSPECT_SHARE) & (pl.col("distinct") >= MIN_DISTINCT)
    suspect = sides.filter(is_varied | (pl.col("share") > 0.5))["code"]
    all_outside = (pl.col("scaled_values") >= 3) & ((pl.col("highest") < low) | (pl.col("lowest") > high))
    return survey.admissions.filter(pl.col("code").is_in(suspect.implode()) | all_outside)["admission_id"]


def _has_two_scales(rows: pl.DataFrame) -> bool:
    """Whether the admissions' medians fall in two groups that lie far apart, and that hardly any admission spans."""
    logs = np.sort(np.log(rows["median"].to_numpy().astype(np.float64)))
    if len(logs) < MIN_VALUES:
        return False
    # Otsu's split: the one with the most variance between its two sides.
    sizes = np.arange(1, len(logs))
    between = np.cumsum(logs - logs.mean())[:-1] ** 2 / (sizes * sizes[::-1])
    lower, upper = np.split(logs, [sizes[between.argmax()]])
    distance, middle = upper.mean() - lower.mean(), float(np.exp((upper.mean() + lower.mean()) / 2))
    spanning = rows.filter(pl.col("lowest") < middle, pl.col("highest") > middle)
    return bool(
        min(len(np.unique(lower)), len(np.unique(upper))) >= MIN_DISTINCT
        and distance > max(np.log(MIN_UNIT_FACTOR), MIN_SEPARATION * np.sqrt((lower.var() + upper.var()) / 2))
        and len(spanning) < min(len(lower), len(upper)) / 4
    )


def meets(condition: Condition, values: pl.Expr) -> pl.Expr:
    """Whether each value meets the condition. Its limit is rounded to float32, as the values were."""
    is_met: pl.Expr = COMPARISONS[condition.comparison](values, pl.lit(condition.limit, pl.Float32))
    return is_met


def misplaced_threshold(condition: Condition, survey: Survey) -> str | None:
    """Why the limit seems to be in another unit than the values. A `usual` range has settled their unit already."""
    name, comparison, limit = condition
    concept, values = survey.codes.concept, survey.values.filter(shows_scale(), ~pl.col("implausible"))
    if concept.usual or not concept.check_units or (total := int(values["count"].sum())) < MIN_VALUES:
        return None
    meeting = values.filter(COMPARISONS[comparison](pl.col("converted"), limit))["count"].sum()
    # The shipped thresholds of the known concepts mark rare extremes.
    is_mostly_met = meeting > (0.25 if name in KNOWN else 0.9) * total
    is_far = values.select(
        (pl.min("converted") > limit * MIN_UNIT_FACTOR) | (pl.max("converted") * MIN_UNIT_FACTOR < limit)
    )
    if is_mostly_met or (limit > 0 and is_far.item()):
        return (
            f"{'too many values meet' if is_mostly_met else 'no value comes near'} {name} {comparison} {limit:g}, as "
            "in a wrong unit. Correct the factor under units, or set check_units: false if they are right"
        )
    return None


def flag_codes(survey: Survey) -> list[int]:
    """The codes that hold 1 and 0 and nothing else, in which 0 means no."""
    if survey.codes.concept.zero_is_absent is not None:
        return []
    distinct = survey.values.drop_nulls("value").group_by("code", maintain_order=True).agg("value")
    return [code for code, values in distinct.rows() if values == [0, 1]]


def zero_problems(name: str, survey: Survey) -> list[ValueProblem]:
    """The signs that the concept's events are not all onsets: a 0 may mean no, or fill an empty cell."""
    if survey.codes.concept.zero_is_absent is not None:
        return []
    by_code = survey.values.group_by("code").agg(share=pl.col("count").filter(value=0).sum() / pl.sum("count"))
    unclear = by_code.filter(pl.col("share") > MANY_ZEROS, ~pl.col("code").is_in(flag_codes(survey)))
    ids = survey.admissions.join(unclear, on="code", how="semi")["admission_id"]
    cause = (
        f"a code of {name} holds only zeros, or many. Set zero_is_absent: true if 0 means no, or false if every "
        "event is an onset"
    )
    return [ValueProblem(cause, ids)] if len(ids) else []


def codes_without_negatives(survey: Survey) -> list[int]:
    """The codes whose only negative values are such as -1 and -99, which then mean that there is no result."""
    if survey.codes.concept.plausible:
        return []
    negatives = survey.values.filter(pl.col("value") < 0, ~pl.col("implausible"))
    only_sentinels = negatives.group_by("code").agg(pl.col("value").is_in(NEGATIVE_SENTINELS).all())
    return only_sentinels.filter("value")["code"].to_list()
