"""Leave rows out for stated reasons, and count them."""

import logging
from collections import Counter
from collections.abc import Mapping

import polars as pl

log = logging.getLogger(__name__)

COUNTS = {"unit": pl.String, "fate": pl.String, "count": pl.Int64}
KEPT = "kept"


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()

    def add(self, unit: str, fate: str, count: int) -> None:
        self.counts[unit, fate] += count

    def without(self, rows: pl.DataFrame, unit: str, reasons: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """A row counts under the first reason that holds for it. A reason that is null does not hold."""
        for reason, holds in reasons.items():
            kept = rows.filter(~holds.fill_null(False))
            self.add(unit, f"left out: {reason}", len(rows) - len(kept))
            rows = kept
        return rows

    def table(self) -> pl.DataFrame:
        rows = [(*key, count) for key, count in self.counts.items() if count or key[1] == KEPT]
        return pl.DataFrame(rows, schema=COUNTS, orient="row").sort("unit", descending=True, maintain_order=True)

    def summary(self) -> str:
        return "; ".join(f"{unit} {fate} ({count:,})" for unit, fate, count in self.table().rows())
