"""Leave rows out for stated reasons, and count them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping

import polars as pl

log = logging.getLogger(__name__)

COUNTS = {"unit": pl.String, "fate": pl.String, "count": pl.Int64}
KEPT = "kept"


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.patients: defaultdict[tuple[str, str], set[int]] = defaultdict(set)

    def add(self, unit: str, fate: str, count: int) -> None:
        self.counts[unit, fate] += count

    def add_rows(self, unit: str, fate: str, rows: pl.DataFrame) -> None:
        """As `add`, and note whose rows they are."""
        self.add(unit, fate, len(rows))
        self.patients[unit, fate].update(rows["subject_id"].unique())

    def without(self, rows: pl.DataFrame, unit: str, reasons: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """A row counts under the first reason that holds for it. A reason that is null does not hold."""
        for reason, holds in reasons.items():
            self.add_rows(unit, f"left out: {reason}", rows.filter(holds))
            rows = rows.remove(holds)
        return rows

    def table(self) -> pl.DataFrame:
        rows = [(*key, count) for key, count in self.counts.items() if count or key[1] == KEPT]
        return pl.DataFrame(rows, schema=COUNTS, orient="row").sort("unit", descending=True, maintain_order=True)

    def table_with_patients(self) -> pl.DataFrame:
        """The patients are empty for a count that was added without its rows."""
        table = self.table()
        patients = [
            len(self.patients[key]) if key in self.patients else None for key in table.select("unit", "fate").rows()
        ]
        return table.with_columns(patients=pl.Series(patients, dtype=pl.Int64))

    def summary(self) -> str:
        return "; ".join(f"{unit} {fate} ({count:,})" for unit, fate, count in self.table().rows())
