"""Each concept's codes, units and range of values, for the preflight page."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from repbench.cohort.concepts import Survey
from repbench.config.patterns import unit_of
from repbench.tokens.bins import quantiles

RARE_CODES = "[rare codes]"
COUNTS = ("events", "values", "implausible")
PERCENTILES = {"p01": 0, "median": 49, "p99": 98}
CONCEPT_SUMMARY = {
    **dict.fromkeys(("concept", "concept_unit", "code", "description", "unit"), pl.String),
    **dict.fromkeys(("multiply", "add"), pl.Float64),
    **dict.fromkeys(("events", "values", "zeros", "implausible"), pl.Int64),
    **dict.fromkeys(PERCENTILES, pl.Float64),
    **{f"{name}_patients": pl.Int64 for name in COUNTS},
}


def concept_table(
    surveys: Mapping[str, Survey], min_patients: int, descriptions: Mapping[str, str | None]
) -> pl.DataFrame:
    """A row for each code with `min_patients`, one for a concept's rarer codes, and a blank one if it has none."""
    rows = (
        {
            "concept": name,
            "concept_unit": survey.codes.concept.unit,
            "description": descriptions.get(row["code"]),
            **row,
        }
        for name, survey in surveys.items()
        for row in _rows(survey, min_patients)
    )
    return pl.DataFrame(list(rows), schema=CONCEPT_SUMMARY)


def _rows(survey: Survey, min_patients: int) -> Iterator[dict[str, Any]]:
    patients = survey.admissions.group_by("code").agg(pl.n_unique("subject_id")).sort("code").rows()
    for number in (number for number, count in patients if count >= min_patients):
        code, conversion = survey.codes.names[number], survey.codes.conversions[number]
        row = {"code": code, "unit": unit_of(code), **(conversion.as_dict() if conversion else {})}
        row |= _counts(survey, [number])
        values = survey.values.filter(code=number).drop_nulls("converted")
        if len(values) and row["values_patients"] >= min_patients:
            percentiles = quantiles(values["converted"].to_numpy(), values["count"].to_numpy(), 100)
            row |= {name: float(f"{percentiles[place]:.4g}") for name, place in PERCENTILES.items()}
        yield row
    rare = [number for number, count in patients if count < min_patients]
    if rare or not patients:
        yield {"code": RARE_CODES if rare else None, **_counts(survey, rare)}


def _counts(survey: Survey, codes: list[int]) -> dict[str, int]:
    is_chosen = pl.col("code").is_in(codes)
    patients = {f"{name}_patients": pl.col("subject_id").filter(pl.col(name) > 0).n_unique() for name in COUNTS}
    counts = survey.admissions.filter(is_chosen).select(pl.col(COUNTS).sum(), **patients).row(0, named=True)
    return counts | {"zeros": int(survey.values.filter(is_chosen, converted=0)["count"].sum())}
