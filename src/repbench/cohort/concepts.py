"""Find a concept's events, with their values in the concept's unit, and survey them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config import limits
from repbench.config.concepts import Concept, Conversion
from repbench.config.patterns import fits, matching

LABELLED_COLUMNS = ("admission_id", "slot", "offset", "code", "value", "onset")
# What systems store for "no result".
SENTINELS = [-999.0, *(sign * (10.0**digits - 1) for digits in range(4, 8) for sign in (1, -1))]


def with_lengths(admissions: pl.DataFrame) -> pl.DataFrame:
    """What `ConceptCodes.rows` needs of each admission. Its `length` is in microseconds, and null if it is open."""
    length = (pl.col("discharged") - pl.col("admitted")).dt.total_microseconds()
    return admissions.select("admission_id", "subject_id", length=length)


@dataclass(frozen=True)
class ConceptCodes:
    """The codes that match a concept, and how each one's values convert to its unit."""

    concept: Concept
    # By the code's number. A code in a unit that the concept doesn't list has no conversion.
    names: dict[int, str]
    conversions: dict[int, Conversion | None]

    @classmethod
    def find(cls, codes: pl.DataFrame, concept: Concept) -> Self:
        events = codes.with_row_index().filter(role="event").select("index", "code").rows()
        names = {number: code for number, code in events if fits(code, concept.codes)}
        return cls(concept, names, {number: concept.conversion(code) for number, code in names.items()})

    def rows(self, events: pl.DataFrame, lengths: pl.DataFrame) -> pl.DataFrame:
        """The concept's events, with `value` as recorded and `converted` to its unit. Far-off times are null."""
        converted = pl.col("converted")
        is_plausible = within(converted, self.concept.plausible) if self.concept.plausible else ~is_sentinel()
        rows = events.filter(pl.col("code").is_in(list(self.names)), slot=BODY_SLOT)
        if with_unit := [number for number, code in self.names.items() if self.concept.needs_value(code)]:
            rows = rows.remove(pl.col("code").is_in(with_unit), pl.col("value").is_null())
        if self.concept.zero_is_absent:
            rows = rows.filter(pl.col("value").ne_missing(0))
        margin, times = microseconds(24 * limits.LABEL_DAYS_OUTSIDE_STAY), pl.col("offset", "onset")
        rows = rows.join(lengths, on="admission_id").with_columns(converted=_converted(self.conversions))
        return rows.with_columns(
            pl.when((times >= -margin) & (times <= pl.col("length") + margin).fill_null(True)).then(times).name.keep(),
            other_unit=pl.col("value").is_not_null() & converted.is_null(),
            implausible=converted.is_not_null() & ~is_plausible,
        )


def _converted(conversions: Mapping[Any, Conversion | None]) -> pl.Expr:
    """Each `value` under the conversion of its `code`, or null if that has none."""

    def by_code(part: str) -> pl.Expr:
        numbers = {code: getattr(conversion, part, None) for code, conversion in conversions.items()}
        return pl.col("code").replace_strict(numbers, default=None, return_dtype=pl.Float64)

    return (pl.col("value") * by_code("multiply") + by_code("add")).cast(pl.Float32)


def plausible_values(concept: Concept, codes: Iterable[str]) -> pl.Expr:
    """For rows with a named `code`, the `value` in the concept's unit. Null unless it is a plausible one of it."""
    converted = _converted({code: concept.conversion(code) for code in matching(codes, concept.codes)})
    return pl.when(within(converted, concept.plausible)).then(converted) if concept.plausible else converted


def within(values: pl.Expr, limits: tuple[float, float]) -> pl.Expr:
    """Whether each value is within the limits, rounded as the values were: 5.1 in float32 is below 5.1 in float64."""
    return values.is_between(pl.lit(limits[0], pl.Float32), pl.lit(limits[1], pl.Float32))


def is_sentinel() -> pl.Expr:
    return pl.col("value").is_in(pl.Series(SENTINELS, dtype=pl.Float32).implode())


def shows_scale() -> pl.Expr:
    """Whether a value says anything about its unit. Zero, -1 and 9999 look the same in every unit."""
    return (pl.col("converted") > 0) & ~is_sentinel()


@dataclass(frozen=True)
class Survey:
    """One concept's events in the whole cohort."""

    codes: ConceptCodes
    values: pl.DataFrame  # code, value, converted, implausible, count
    # A row for each admission and code: counts, and the lowest, median and highest of the values that show their scale.
    admissions: pl.DataFrame


def survey_concepts(
    shards: Iterable[pl.DataFrame], admissions: pl.DataFrame, codes: pl.DataFrame, concepts: Mapping[str, Concept]
) -> dict[str, Survey]:
    """Gather each concept's distinct values and its counts by admission, in one pass over the shards."""
    found = {name: ConceptCodes.find(codes, concept) for name, concept in concepts.items()}
    lengths, keys = with_lengths(admissions), ["code", "value", "converted", "implausible"]
    scaled = pl.when(shows_scale()).then("converted")
    values: dict[str, list[pl.DataFrame]] = {name: [] for name in found}
    by_admission: dict[str, list[pl.DataFrame]] = {name: [] for name in found}
    for events in shards:
        for name, concept_codes in found.items():
            rows = concept_codes.rows(events, lengths).with_columns(scaled=scaled)
            values[name].append(rows.group_by(keys).agg(count=pl.len().cast(pl.Int64)))
            by_admission[name].append(
                rows.group_by("subject_id", "admission_id", "code").agg(
                    events=pl.len().cast(pl.Int64),
                    values=pl.count("value").cast(pl.Int64),
                    implausible=pl.sum("implausible").cast(pl.Int64),
                    scaled_values=pl.count("scaled"),
                    lowest=pl.min("scaled"),
                    median=pl.median("scaled"),
                    highest=pl.max("scaled"),
                )
            )
    return {
        name: Survey(
            found[name], pl.concat(values[name]).group_by(keys).sum().sort(keys), pl.concat(by_admission[name])
        )
        for name in found
    }
