"""Read the preflight tables for what a user should see before training."""

from collections.abc import Iterator, Mapping
from itertools import product

import polars as pl

from repbench.cohort.labels import COMPARISONS
from repbench.config.concepts import unit_key
from repbench.config.outcomes import Outcome
from repbench.config.patterns import UNKNOWN
from repbench.evaluation.schemas import FEW_CASES
from repbench.report.masking import Count
from repbench.report.tables import JOINING
from repbench.sources.conversions import WITH_ZONE

# Two units for one thing rarely differ by less than this factor, and two assays rarely by more.
SUSPECT_FACTOR = 3
SUSPECT_SHARE, LARGE_SHARE = 0.05, 0.25


def concept_warnings(
    concepts: pl.DataFrame, outcomes: Mapping[str, Outcome], floor: int = 0
) -> Iterator[tuple[str, str]]:
    """Pairs of a concept and a warning about it, for the concepts that some outcome reads."""
    for (concept,), codes in concepts.filter(pl.col("values") > 0).group_by("concept", maintain_order=True):
        readers = {name: outcome for name, outcome in outcomes.items() if concept in outcome.concepts}
        kinds = {outcome.kind for outcome in readers.values()}
        if "onset" in kinds:
            yield from ((concept, warning) for warning in _zero_warnings(codes, floor))
        if kinds & {"threshold", "max", "min"}:
            warnings = [*_threshold_warnings(concept, codes, readers), *_unit_warnings(codes, floor)]
            yield from ((concept, warning) for warning in warnings)


def _portion(part: int, total: int, floor: int) -> str:
    """A percentage of a printed total would give a small count away."""
    return "Some" if part < floor else f"{part / total:.0%}"


def _zero_warnings(codes: pl.DataFrame, floor: int) -> Iterator[str]:
    for row in codes.filter(pl.col("zeros") > LARGE_SHARE * pl.col("events")).iter_rows(named=True):
        share = _portion(row["zeros"], row["events"], floor)
        yield f"{share} of {row['code']} is 0, and counts as an onset. If 0 means no, set zero_is_absent."


def _threshold_warnings(concept: str, codes: pl.DataFrame, outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    ranges = codes.drop_nulls("median").select("code", "p01", "median", "p99").rows()
    for (name, outcome), (code, low, median, high) in product(outcomes.items(), ranges):
        for text, (own_concept, comparison, limit) in zip(outcome.any_of, outcome.conditions, strict=True):
            opening = f"The threshold of {name}, {text}, sits implausibly:"
            if own_concept != concept:
                continue
            if COMPARISONS[comparison](median, limit):
                yield f"{opening} most values of {code} are beyond it (median {median:g}). Check the unit."
            elif limit < low / SUSPECT_FACTOR or 0 < high * SUSPECT_FACTOR < limit:
                yield f"{opening} {code} runs from {low:g} to {high:g}. Check the unit."


def _unit_warnings(codes: pl.DataFrame, floor: int) -> Iterator[str]:
    for row in codes.iter_rows(named=True):
        if row["multiply"] is None:
            count = Count(row["values"], floor)
            yield f"{count} values of {row['code']} get no label, as the site lists no unit {row['unit']}."
        elif row["implausible"] > SUSPECT_SHARE * row["values"]:
            share = _portion(row["implausible"], row["values"], floor)
            yield f"{share} of {row['code']} is implausible. Check its unit."
    units = {unit_key(unit): unit for unit in codes["unit"] if unit != UNKNOWN}
    if codes["concept_unit"][0] is None and codes["multiply"].eq(1).all() and len(units) > 1:
        yield f"Values in {' and '.join(units.values())} are pooled as they are. List the concept's units."
    medians = codes["median"].drop_nulls().to_list()
    if medians and max(medians) > SUSPECT_FACTOR * min(medians) > 0:
        yield f"Its codes' medians run from {min(medians):g} to {max(medians):g}. Check their units."


def source_warnings(
    columns: pl.DataFrame, events: pl.DataFrame, attrition: pl.DataFrame, floor: int = 0
) -> Iterator[str]:
    is_zone_count = pl.col("column").str.ends_with(WITH_ZONE)
    for row in columns.filter(pl.col("rows") > 0, ~is_zone_count, filled=0).iter_rows(named=True):
        # The page may have to mask the number of rows.
        rows = "rows" if floor else f"{row['rows']:,} rows"
        yield f"The column {row['column']} is empty in all {rows} of {row['source']}."
    zoned = columns.filter(is_zone_count)
    times = columns.join(zoned.select("source", pl.col("column").str.strip_suffix(WITH_ZONE)), on=["source", "column"])
    if 0 < zoned["filled"].sum() < times["filled"].sum():
        yield (
            "Some times have a zone and some have none. Those without are taken as UTC; "
            "if they are local, labels and the cut are hours off."
        )
    joined = events.filter(stage=JOINING)
    for fate, count in (
        joined.filter(pl.col("fate").str.contains("^left out|labels only")).select("fate", "events").rows()
    ):
        if count > LARGE_SHARE * (total := int(joined["events"].sum())):
            yield f"{_portion(count, total, floor)} of all events are {fate}."
    for step in attrition.filter(pl.col("step").str.starts_with("Split"), admissions=0)["step"]:
        yield f"{step} has no admission."


def other_warnings(tables: Mapping[str, pl.DataFrame], floor: int) -> Iterator[str]:
    yield from source_warnings(tables["columns"], tables["events"], tables["attrition"], floor)
    for (reason,), arms in tables["skipped"].group_by("reason", maintain_order=True):
        yield f"Skipped, because {reason}: {', '.join(arms['arm'].unique(maintain_order=True))}."

    outcomes = tables["outcomes"]
    for row in outcomes.filter(pl.col("note").is_not_null() | (pl.col("eligible") == 0)).iter_rows(named=True):
        subject = f"The labels of {row['outcome']}" if row["eligible"] else f"No labels for {row['outcome']}"
        yield f"{subject}: {row['note'] or 'no admission is eligible'}."
    eligible, positive = pl.col("eligible_held_out"), pl.col("positive_held_out")
    cases = pl.min_horizontal(eligible, positive, eligible - positive)
    few = max(FEW_CASES, floor)
    if thin := outcomes.filter(pl.col("eligible") > 0, cases < few)["outcome"].to_list():
        yield f"Fewer than {few} held-out cases: {', '.join(thin)}."

    tokenizations = tables["tokenizations"]
    for count, total, what in (
        ("unseen_codes", "tokens", "tokens are codes that training never saw"),
        ("early_timelines_cut_short", "admissions", "early timelines are cut short to fit the context"),
    ):
        part, of = max(tokenizations.select(count, total).rows(), key=lambda pair: pair[0] / pair[1])
        if part > SUSPECT_SHARE * of:
            yield f"{_portion(part, of, floor)} of {what}, in the worst tokenization."
    for name in tokenizations.filter(codes_merged_away=0)["tokenization"]:
        yield f"{name} renames codes and merges none, so it differs from the native codes by chance alone."
