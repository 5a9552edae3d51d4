"""Read the preflight tables for what a user should see before training."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from repbench.io.schemas import FEW_CASES
from repbench.report.tables import JOINING

SUSPECT_SHARE, LARGE_SHARE = 0.05, 0.25


def _portion(row: Mapping[str, Any], count: str, total: int, floor: int) -> str:
    """A percentage of a printed total would give a small count away."""
    part = row[count]
    return "Some" if (row.get(f"{count}_patients") or part) < floor else f"{part / total:.0%}"


def source_warnings(
    columns: pl.DataFrame, events: pl.DataFrame, attrition: pl.DataFrame, floor: int = 0
) -> Iterator[str]:
    for row in columns.filter(pl.col("rows") > 0, filled=0).iter_rows(named=True):
        # The page may have to mask the number of rows.
        rows = "rows" if floor else f"{row['rows']:,} rows"
        yield f"The column {row['column']} is empty in all {rows} of {row['source']}."
    joined = events.filter(stage=JOINING)
    for row in joined.filter(pl.col("fate").str.contains("^left out|labels only")).iter_rows(named=True):
        if row["events"] > LARGE_SHARE * (total := int(joined["events"].sum())):
            yield f"{_portion(row, 'events', total, floor)} of all events are {row['fate']}."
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
    cases = pl.min_horizontal(f"{name}_held_out_patients" for name in ("eligible", "positive", "negative"))
    few = max(FEW_CASES, floor)
    if thin := outcomes.filter(pl.col("eligible") > 0, cases < few)["outcome"].to_list():
        yield f"Fewer than {few} held-out cases: {', '.join(thin)}."

    tokenizations = tables["tokenizations"]
    for count, total, what in (
        ("unseen_codes", "tokens", "tokens are codes that training never saw"),
        ("rare_codes", "tokens", "tokens are rare codes, which share their family's token"),
        ("early_timelines_cut_short", "admissions", "early timelines are cut short to fit the context"),
    ):
        row = tokenizations.sort(pl.col(count) / pl.col(total)).row(-1, named=True)
        if row[count] > SUSPECT_SHARE * row[total]:
            yield f"{_portion(row, count, row[total], floor)} of {what}, in the worst tokenization."
    for name in tokenizations.filter(codes_merged_away=0)["tokenization"]:
        yield f"{name} renames codes and merges none, so it differs from the native codes by chance alone."
