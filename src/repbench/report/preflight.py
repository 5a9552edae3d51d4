"""The preflight page: one offline file, made from aggregate tables."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from repbench.checks import precision
from repbench.checks.findings import concept_warnings, other_warnings
from repbench.cohort.concepts import FEWEST_VALUES_SHOWN
from repbench.config.outcomes import Outcome
from repbench.sources.locate import SYNTHETIC

log = logging.getLogger(__name__)

NOTHING = "\N{EN DASH}"


def preflight_page(
    tables: Mapping[str, pl.DataFrame],
    audits: Sequence[Mapping[str, Any]],
    outcomes: Mapping[str, Outcome],
    run: Mapping[str, Any],
) -> str:
    """`run` holds the few settings that the page states."""
    of_concepts = list(concept_warnings(tables["concepts"], outcomes))
    warnings = [*(f"{concept}: {text}" for concept, text in of_concepts), *other_warnings(tables)]
    for warning in warnings:
        log.warning("Warning: %s", warning)
    rows = {name: table.to_dicts() for name, table in tables.items()}
    for row in rows["outcomes"]:
        row["width"] = precision.expected_width(row["eligible_held_out"], row["positive_held_out"], run["confidence"])
        row["unscorable"] = _unscorable(row)
    survival: dict[str, list[dict[str, Any]]] = {}
    for row in rows["thresholds"]:
        survival.setdefault(row["tokenization"], []).append(row)

    pages = Environment(loader=PackageLoader("repbench.report"), autoescape=True, undefined=StrictUndefined)
    pages.filters.update(count=_count, number=_number, share=_share, hours=_hours)
    return pages.get_template("preflight.html").render(
        **rows,
        run=run,
        synthetic=run["data"] == SYNTHETIC,
        audits=audits,
        warnings=warnings,
        concept_warnings=of_concepts,
        survival=survival,
        precision=precision,
        fewest_values=FEWEST_VALUES_SHOWN,
    )


def _unscorable(outcome: Mapping[str, Any]) -> str | None:
    for split in ("train", "held_out"):
        if not outcome[f"eligible_{split}"]:
            return f"no eligible admission in {split}"
        if outcome[f"positive_{split}"] in (0, outcome[f"eligible_{split}"]):
            return f"one class in {split}"
    return None


def _count(value: int | None) -> str:
    return NOTHING if value is None else f"{value:,}"


def _number(value: float | None, digits: int = 4) -> str:
    """
    >>> _number(0.000123456, 2), _number(62656.0), _number(5.1)
    ('0.00012', '62,660', '5.1')
    """
    if value is None:
        return NOTHING
    return f"{float(f'{value:.{digits}g}'):,.12f}".rstrip("0").rstrip(".")


def _hours(value: float) -> str:
    return "<0.01" if value < 0.01 else _number(value, 2)


def _share(part: int | None, whole: int | None) -> str:
    """Only none is 0%, and only all is 100%.

    >>> _share(1, 3), _share(1, 10**6), _share(99_999, 100_000)
    ('33.3%', '<0.1%', '>99.9%')
    """
    if part is None or not whole:
        return NOTHING
    if part in (0, whole):
        return f"{part / whole:.0%}"
    return "<0.1%" if part / whole < 0.001 else ">99.9%" if part / whole > 0.999 else f"{part / whole:.1%}"
