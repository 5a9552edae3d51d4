"""How many patients stand behind each count of a source's rows, so that a page can mask those of a few."""

from collections import defaultdict

import polars as pl

# Far above any floor for small cells. To count on would slow the reading of every block.
ENOUGH = 1000


class PatientCounts:
    def __init__(self) -> None:
        self._ids: dict[tuple[str, str], set[int]] = defaultdict(set)

    def add(self, source: str, what: str, rows: pl.DataFrame, where: pl.Expr) -> None:
        if len(ids := self._ids[source, what]) < ENOUGH:
            ids.update(rows.lazy().filter(where).select("subject_id").collect().to_series().unique().drop_nulls())

    def of(self, source: str, what: str) -> int:
        return min(len(self._ids[source, what]), ENOUGH)
