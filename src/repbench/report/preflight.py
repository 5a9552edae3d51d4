"""The preflight page: one offline file, made from aggregate tables."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from repbench.checks import precision
from repbench.checks.concept_table import RARE_CODES
from repbench.checks.findings import other_warnings
from repbench.config.outcomes import Outcome
from repbench.report.html import render
from repbench.report.masking import MASKED, masked_note
from repbench.report.preflight_counts import mask_counts
from repbench.report.wording import number
from repbench.sources.locate import SYNTHETIC

log = logging.getLogger(__name__)


def preflight_page(
    tables: Mapping[str, pl.DataFrame],
    audits: Sequence[Mapping[str, Any]],
    outcomes: Mapping[str, Outcome],
    run: Mapping[str, Any],
) -> str:
    """`run` holds the few settings that the page states."""
    floor = run["min_count"]
    notes = pl.Series([_note(row, floor) for row in tables["outcomes"].iter_rows(named=True)], dtype=pl.String)
    tables = {**tables, "outcomes": tables["outcomes"].with_columns(note=notes)}
    warnings = list(other_warnings(tables, floor))
    for warning in warnings:
        log.warning("Warning: %s", warning)
    rows = {name: table.to_dicts() for name, table in tables.items()}
    for row in rows["outcomes"]:
        width = precision.expected_width(row["eligible_held_out"], row["positive_held_out"], run["confidence"])
        row["width"], row["unscorable"] = number(width, 2), _unscorable(row)
    mask_counts(rows, outcomes, floor)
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
        synthetic=run["data"] == SYNTHETIC,
        audits=audits,
        warnings=warnings,
        survival=survival,
        precision=precision,
        rare_codes=RARE_CODES,
    )


def _note(outcome: Mapping[str, Any], floor: int) -> str | None:
    note = masked_note(outcome["note"], floor)
    if note and (outcome["note_patients"] or floor) < floor:
        return re.sub(r"(?<![<\d,])\d[\d,]*(?= left out)", "some", note)
    return note


def _unscorable(outcome: Mapping[str, Any]) -> str | None:
    for split in ("train", "held_out"):
        if not outcome[f"eligible_{split}"]:
            return f"no eligible admission in {split}"
        if outcome[f"positive_{split}"] in (0, outcome[f"eligible_{split}"]):
            return f"one class in {split}"
    return None
