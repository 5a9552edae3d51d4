"""Leave rows out for stated reasons, and count the rows and their patients. Every stage counts this way.

A reason is a member of the stage's own `StrEnum`, and its value is what tables store and print. Compare it with
members, or ask `is_kept` and `is_left_out`. No other code reads its words.
"""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple, TypeVar

import polars as pl

Reason = TypeVar("Reason", bound=StrEnum)

COUNTS = {"unit": pl.String, "reason": pl.String, "count": pl.Int64}


class Kept(StrEnum):
    """What events and notes both say of the rows that stay."""

    UNCHANGED = "kept"
    DATED = "among those kept: stamped at midnight, so dated at the end of that day"


KEPT = Kept.UNCHANGED


def is_kept(reason: str) -> bool:
    """Whether the rows stay. It is False for "among those kept", whose rows another reason has counted already."""
    return reason.startswith(KEPT)


def is_left_out(reason: str) -> bool:
    return reason.startswith("left out")


class RowCount(NamedTuple):
    unit: str  # What the rows are, such as "notes", or the table that they came from.
    reason: str
    rows: int
    patients: int | None  # None if the rows were counted without their patients.


class RowCounts:
    """Counts of rows by unit and reason. A page masks a count by its patients, so they are counted too."""

    def __init__(self, max_patients: float = math.inf) -> None:
        self.rows: Counter[tuple[str, str]] = Counter()
        self._patients: dict[tuple[str, str], set[int]] = {}
        self._max_patients, self._lock = max_patients, threading.Lock()

    def exclude(self, rows: pl.DataFrame, unit: str, tests: Mapping[Reason, pl.Expr]) -> pl.DataFrame:
        """The rows that meet no test. Any other counts under the first that it meets. A null test is not met."""
        for reason, test in tests.items():
            is_met = rows.with_columns(is_met=test.fill_null(False))["is_met"]
            self.add_patients(unit, reason, rows["subject_id"].filter(is_met))
            rows = rows.filter(~is_met) if is_met.any() else rows
        return rows

    def add_rows(self, unit: str, reason: str, rows: pl.DataFrame) -> None:
        self.add_patients(unit, reason, rows["subject_id"])

    def add_patients(self, unit: str, reason: str, subject_ids: pl.Series) -> None:
        """Count a row for each id."""
        is_full = len(self._patients.get((unit, reason), ())) >= self._max_patients
        self.add(unit, reason, len(subject_ids), () if is_full else subject_ids.unique().drop_nulls().to_list())

    def add(self, unit: str, reason: str, count: int, patients: Iterable[int] | None = None) -> None:
        with self._lock:
            self.rows[unit, reason] += count
            if patients is not None:
                self._patients.setdefault((unit, reason), set()).update(patients)

    def get(self, unit: str, reason: str) -> RowCount:
        ids = self._patients.get((unit, reason))
        patients = None if ids is None else int(min(len(ids), self._max_patients))
        return RowCount(unit, str(reason), self.rows[unit, reason], patients)

    def nonzero(self) -> list[RowCount]:
        """The reasons that some row met, in the order in which they were first tried."""
        return [self.get(*key) for key, count in self.rows.items() if count]

    def table_with_patients(self) -> pl.DataFrame:
        """The counts by unit. That of the rows kept is there even if it is zero."""
        counts = [self.get(unit, reason) for (unit, reason), count in self.rows.items() if count or reason == KEPT]
        table = pl.DataFrame(list(map(tuple, counts)), COUNTS | {"patients": pl.Int64}, orient="row")
        return table.sort("unit", descending=True, maintain_order=True)

    def table(self) -> pl.DataFrame:
        return self.table_with_patients().drop("patients")

    def summary(self) -> str:
        return "; ".join(f"{unit} {reason} ({count:,})" for unit, reason, count in self.table().rows())
