"""The preflight page: one offline file on the data, the labels and the cost, with warnings to read before training."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from repbench.checks import precision
from repbench.checks.concept_table import RARE_CODES
from repbench.config.outcomes import Outcome
from repbench.io.schemas import FEW_CASES
from repbench.report.html import render
from repbench.report.masking import MASKED, masked_note
from repbench.report.preflight_counts import mask_counts
from repbench.report.preflight_tables import STAGE_OF_HISTORY
from repbench.report.wording import number, prediction_times
from repbench.sources.source import SYNTHETIC

log = logging.getLogger(__name__)
# The shares of tokens or timelines, and of events left out, above which the page warns.
SUSPECT_SHARE, LARGE_SHARE = 0.05, 0.25


def preflight_page(
    tables: Mapping[str, pl.DataFrame],
    audits: Sequence[Mapping[str, Any]],
    outcomes: Mapping[str, Outcome],
    run: Mapping[str, Any],
) -> str:
    """Fill the page from aggregate tables. `run` holds the few settings that the page states."""
    min_count = run["min_count"]
    notes = pl.Series(
        [_masked_outcome_note(row, min_count) for row in tables["outcomes"].iter_rows(named=True)], dtype=pl.String
    )
    tables = {**tables, "outcomes": tables["outcomes"].with_columns(note=notes)}
    warnings = list(all_warnings(tables, min_count, run["histories"]))
    for warning in warnings:
        log.warning("Warning: %s", warning)
    rows = {name: table.to_dicts() for name, table in tables.items()}
    for row in rows["outcomes"]:
        width = precision.expected_width(row["eligible_held_out"], row["positive_held_out"], run["confidence"])
        row["width"], row["unscorable"] = number(width, 2), _why_unscorable(row)
    mask_counts(rows, outcomes, min_count)
    for row in rows["outcomes"]:
        # The width is a function of these two counts, and would give them away.
        if any(count and count.is_hidden for count in (row["eligible_held_out"], row["positive_held_out"])):
            row["width"] = MASKED
    survival: dict[str, list[dict[str, Any]]] = {}
    for row in rows["thresholds"]:
        survival.setdefault(row["tokenization"], []).append(row)
    return render(
        "preflight.html",
        **rows,
        run=run,
        times=prediction_times(**run["prediction_times"]),
        synthetic=run["data"] == SYNTHETIC,
        audits=audits,
        warnings=warnings,
        survival=survival,
        precision=precision,
        rare_codes=RARE_CODES,
    )


def _masked_outcome_note(outcome: Mapping[str, Any], min_count: int) -> str | None:
    note = masked_note(outcome["note"], min_count)
    if note and (outcome["note_patients"] or min_count) < min_count:
        return re.sub(r"(?<![<\d,])\d[\d,]*(?= left out)", "some", note)
    return note


def _why_unscorable(outcome: Mapping[str, Any]) -> str | None:
    for split in ("train", "held_out"):
        if not outcome[f"eligible_{split}"]:
            return f"no eligible sample in {split}"
        if outcome[f"positive_{split}"] in (0, outcome[f"eligible_{split}"]):
            return f"one class in {split}"
    return None


def all_warnings(tables: Mapping[str, pl.DataFrame], min_count: int, histories: Sequence[str]) -> Iterator[str]:
    """What a user should look at before training: in the source, the skipped arms, the labels and the tokens."""
    yield from source_warnings(tables["columns"], tables["events"], tables["attrition"], min_count, histories)
    samples = tables["samples"].row(-1, named=True)
    if "admission" in histories and samples["outside"] > SUSPECT_SHARE * samples["samples"]:
        yield (
            f"{_masked_share(samples, 'outside', samples['samples'], min_count)} of the samples are in no admission. "
            "For them, an arm that reads one admission knows only age, sex and the like. Set history: patient."
        )
    for (reason,), arms in tables["skipped"].group_by("reason", maintain_order=True):
        yield f"Skipped, because {reason}: {', '.join(arms['arm'].unique(maintain_order=True))}."

    outcomes = tables["outcomes"]
    for name, note in outcomes.filter(pl.col("eligible") > 0).select("outcome", "note").drop_nulls().rows():
        yield f"The labels of {name}: {note}."
    for (note,), rows in outcomes.filter(eligible=0).group_by("note", maintain_order=True):
        yield f"No labels for {', '.join(rows['outcome'])}: {note or 'no sample is eligible'}."
    cases = pl.min_horizontal(f"{name}_held_out_patients" for name in ("eligible", "positive", "negative"))
    min_cases = max(FEW_CASES, min_count)
    if names := outcomes.filter(pl.col("eligible") > 0, cases < min_cases)["outcome"].to_list():
        yield f"Fewer than {min_cases} held-out cases: {', '.join(names)}."

    tokenizations = tables["tokenizations"]
    for count, total, what in (
        ("unseen_codes", "tokens", "tokens are codes that training never saw"),
        ("rare_codes", "tokens", "tokens are rare codes, which share their family's token"),
        ("early_timelines_cut_short", "samples", "early timelines are cut short to fit the context"),
    ):
        row = tokenizations.sort(pl.col(count) / pl.col(total)).row(-1, named=True)
        if row[count] > SUSPECT_SHARE * row[total]:
            yield f"{_masked_share(row, count, row[total], min_count)} of {what}, in the worst tokenization."
    for name in tokenizations.filter(codes_merged_away=0)["tokenization"]:
        yield f"{name} renames codes and merges none, so it differs from the native codes by chance alone."


def source_warnings(
    columns: pl.DataFrame,
    events: pl.DataFrame,
    attrition: pl.DataFrame,
    min_count: int = 0,
    histories: Sequence[str] = ("admission",),
) -> Iterator[str]:
    """Warn of empty columns, of many events left out, and of empty splits."""
    for row in columns.filter(pl.col("rows") > 0, filled=0).iter_rows(named=True):
        # The page may have to mask the number of rows.
        rows = "rows" if min_count else f"{row['rows']:,} rows"
        yield f"The column {row['column']} is empty in all {rows} of {row['source']}."
    for history in histories:
        joined = events.filter(stage=STAGE_OF_HISTORY[history])
        where = "In whole histories: " * (history == "patient")
        for row in joined.filter(pl.col("fate").str.contains("^left out|labels only")).iter_rows(named=True):
            # Many events lie outside any admission, and are meant to. One in no family is more often an oversight.
            limit = SUSPECT_SHARE if row["fate"].endswith("in no family") else LARGE_SHARE
            if row["events"] > limit * (total := int(joined["events"].sum())):
                yield f"{where}{_masked_share(row, 'events', total, min_count)} of all events are {row['fate']}."
    if "admission" in histories:
        for step in attrition.filter(pl.col("step").str.starts_with("Split"), admissions=0)["step"]:
            yield f"{step} has no admission."


def _masked_share(row: Mapping[str, Any], count: str, total: int, min_count: int) -> str:
    """The count's share of the total, or "Some" where a percentage would give a small count away."""
    part = row[count]
    return "Some" if (row.get(f"{count}_patients") or part) < min_count else f"{part / total:.0%}"
