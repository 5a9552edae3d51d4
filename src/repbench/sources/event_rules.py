"""How a source's rows become events, and what is counted on the way."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.sources.layout import COLUMNS

WITHOUT_CODE = {"no code": pl.col("code").is_null()}


@dataclass(frozen=True)
class Code:
    """Millions of rows share a few codes, so each is spelled once."""

    text: pl.Expr
    # Rows that agree in all of these have one code. By default they are the columns that `text` reads.
    decided_by: Sequence[pl.Expr] = ()

    def of(self, rows: pl.DataFrame) -> tuple[pl.Series, NDArray[np.int32]]:
        """Codes, which may repeat, and the place of each row's code among them."""
        read = list(dict.fromkeys(self.text.meta.root_names()))
        places, count = np.zeros(len(rows), np.int32), min(1, len(rows))
        for part in self.decided_by or map(pl.col, read):
            own, own_count = _numbered(rows.select(part).to_series())
            places, count = _numbered(pl.Series(own + places * np.int64(own_count))) if count > 1 else (own, own_count)
        examples = np.empty(count, np.uint32)
        examples[places] = np.arange(len(rows), dtype=np.uint32)
        return rows[examples].with_columns(code=self.text)["code"].cast(pl.String), places


@dataclass(frozen=True)
class EventRule:
    """One kind of event. Each row that meets `where` gives one."""

    code: Code
    # Any of `COLUMNS` beside the subject and the code, and where each comes from.
    columns: Mapping[str, pl.Expr] = field(default_factory=dict)
    where: pl.Expr | None = None
    # Each reason with its test. The first that an event meets is its fate. What is kept must have a code.
    left_out: Mapping[str, pl.Expr] = field(default_factory=dict)
    amended: Mapping[str, pl.Expr] = field(default_factory=dict)
    # If given, equal events count as one, and are kept for this reason.
    once_as: str | None = None

    def kept_rows(
        self, rows: pl.DataFrame, met: Callable[[str, pl.DataFrame, pl.Expr], None] = lambda *_: None
    ) -> tuple[pl.DataFrame, Counter[str]]:
        """The rows whose events are kept, and how many met each fate. `met` is told which rows those were."""
        rows, fates = rows if self.where is None else rows.filter(self.where), Counter[str]()
        for reason, test in {"no subject_id": pl.col("subject_id").is_null(), **self.left_out}.items():
            before, rows = rows, rows.remove(test)
            fates[f"left out: {reason}"] = len(before) - len(rows)
            if len(rows) < len(before):
                met(f"left out: {reason}", before, test)
        fates["kept"], is_counted = len(rows), pl.lit(False)
        for reason, test in self.amended.items():
            fates[f"kept: {reason}"] = rows.select((test & ~is_counted).sum()).item()
            fates["kept"] -= fates[f"kept: {reason}"]
            if fates[f"kept: {reason}"]:
                met(f"kept: {reason}", rows, test & ~is_counted)
            is_counted |= test.fill_null(False)
        met("kept", rows, ~is_counted)
        return rows, +fates

    def events(self, kept_rows: pl.DataFrame) -> pl.DataFrame:
        """Without their codes."""
        given = {"subject_id": pl.col("subject_id"), **self.columns}
        return kept_rows.select(value.cast(COLUMNS[name]).alias(name) for name, value in given.items())


def _numbered(column: pl.Series) -> tuple[NDArray[np.int32], int]:
    encoded = column.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode(null_encoding="encode")
    return pl.Series(encoded.indices).to_numpy(), len(encoded.dictionary)
