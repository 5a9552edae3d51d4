"""The preflight page: one offline file that says whether to go ahead, and describes the data and the cost."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from repbench.checks import precision
from repbench.checks.concept_table import RARE_CODES
from repbench.config.outcomes import Outcome
from repbench.report.html import render
from repbench.report.masking import MASKED, masked_note
from repbench.report.preflight_advice import Weight, all_advice
from repbench.report.preflight_counts import mask_counts
from repbench.report.wording import NO_GO, counted, listed, number, prediction_times
from repbench.sources.exclusions import is_left_out
from repbench.sources.source import SYNTHETIC

log = logging.getLogger(__name__)
MAX_FIXES_SHOWN = 5
CORE_TFLOPS = 0.03  # What a core sustains over the whole of `make study`.


class Preflight(NamedTuple):
    page: str
    opening: str  # As plain text.


def preflight_page(
    tables: Mapping[str, pl.DataFrame],
    audits: Sequence[Mapping[str, Any]],
    outcomes: Mapping[str, Outcome],
    run: Mapping[str, Any],
) -> Preflight:
    """Fill the page from aggregate tables. `run` holds the few settings that the page states."""
    min_count = run["min_count"]
    notes = [_masked_outcome_note(row, min_count) for row in tables["outcomes"].to_dicts()]
    tables = {**tables, "outcomes": tables["outcomes"].with_columns(note=pl.Series(notes, dtype=pl.String))}
    advice = list(all_advice(tables, run))
    blockers, limits, fixes, remarks = ([each.text for each in advice if each.weight == weight] for weight in Weight)
    to_fix = [*blockers, *limits, *fixes]
    for text in to_fix:
        log.warning("Warning: %s", f"{NO_GO} {text}" if text in blockers else text)
    for text in remarks:
        log.info("%s", text)
    decision, cost = _decision(blockers, limits, fixes), _cost(tables["cost"], run["readouts"])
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
    page = render(
        "preflight.html",
        **rows,
        run=run,
        times=prediction_times(**run["prediction_times"]),
        synthetic=run["data"] == SYNTHETIC,
        audits=audits,
        decision=decision,
        is_go=not blockers,
        total_cost=cost,
        to_fix=to_fix[:MAX_FIXES_SHOWN],
        remarks=[*to_fix[MAX_FIXES_SHOWN:], *remarks],
        survival=survival,
        precision=precision,
        rare_codes=RARE_CODES,
        is_left_out=is_left_out,
    )
    return Preflight(page, f"Preflight on {run['data']}\n{' '.join(decision)}\nCost: {cost}\n")


def _decision(blockers: Sequence[str], limits: Sequence[str], fixes: Sequence[str]) -> tuple[str, str]:
    if blockers:
        return NO_GO, "There are too few cases for this run to say which representation to use."
    passed = "The leakage audit passed, and there are enough cases."
    if limits:
        return "Go, for scores only.", f"{passed} But as it is set up, the run can't recommend a representation."
    to_fix = f"There {'is' if len(fixes) == 1 else 'are'} {counted(len(fixes), 'thing')} to look at first."
    return "Go.", f"{passed} {to_fix if fixes else 'Nothing needs fixing.'}"


def _cost(cost: pl.DataFrame, readouts: Sequence[str]) -> str:
    hours, trainings = cost["gpu_hours"].sum(), counted(int(cost["trainings"].sum()), "training")
    time = "Under 0.01 GPU hours" if hours < 0.01 else f"About {number(float(hours), 2)} GPU hours"
    speed = f"at the speed measured on the {card}" if (card := cost["measured_on"][0]) else "at an assumed speed"
    left_out = f" That leaves out {listed(readouts)}, which can cost more." if readouts else ""
    core_hours = float(cost["flops"].sum()) / (CORE_TFLOPS * 1e12 * 3600)
    on_cpu = f"roughly {number(core_hours, 1)} core-hours" if core_hours > 0.1 else "a few minutes"
    return f"{time} {speed}, for {trainings} of {counted(len(cost), 'arm')}. On a CPU, {on_cpu}.{left_out}"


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
