"""Each code's count and its last, lowest and highest value before the cut, as a row for each admission."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.checks.future import Rewritten
from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.arms import Tokenization
from repbench.errors import RepbenchError
from repbench.tokens.fit import in_timeline

log = logging.getLogger(__name__)

OF_VALUES = ("last", "lowest", "highest")
Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class Summariser:
    """It reads the families of `spec`, under their native codes."""

    spec: Tokenization
    observation_hours: float

    def summaries(self, events: pl.DataFrame, codes: pl.DataFrame) -> pl.DataFrame:
        is_read = codes.select(in_timeline(self.spec)).to_series().gather(events["code"])
        early = events.filter(
            is_read, pl.col("slot") <= BODY_SLOT, pl.col("offset") <= microseconds(self.observation_hours)
        )
        value = pl.col("value")
        found = early.group_by("admission_id", "code").agg(
            count=pl.len(), last=value.drop_nulls().last(), lowest=value.min(), highest=value.max()
        )
        return found.with_columns(code=codes["code"].gather(found["code"]))

    def columns(
        self, shards: Iterable[pl.DataFrame], codes: pl.DataFrame, training: pl.Series, most: int
    ) -> pl.DataFrame:
        """The first column of each code that fits, from the code of most training admissions down."""
        tallies = (
            self.summaries(events.filter(pl.col("admission_id").is_in(training.implode())), codes)
            .group_by("code")
            .agg(admissions=pl.len(), valued=pl.count("last"))
            for events in shards
        )
        ranked = pl.concat(tallies).group_by("code").sum().sort("admissions", "code", descending=[True, False])
        ranked = ranked.with_columns(width=1 + len(OF_VALUES) * (pl.col("valued") > 0).cast(pl.Int64))
        kept = ranked.with_columns(column=pl.col("width").cum_sum() - pl.col("width")).filter(pl.col("column") < most)
        log.info("%s codes are read, and %s rarer ones are left out", f"{len(kept):,}", f"{len(ranked) - len(kept):,}")
        return kept.select("code", "column", "width")

    def features(
        self, shards: Iterable[pl.DataFrame], codes: pl.DataFrame, columns: pl.DataFrame, ids: Sequence[int] | pl.Series
    ) -> Matrix:
        """A code that an admission lacks has a count of 0, and NaN for its values."""
        rows = pl.Series("admission_id", ids).to_frame().with_row_index("row")
        matrix = np.full((len(rows), int(columns["width"].sum())), np.nan, dtype=np.float32)
        matrix[:, columns["column"].to_numpy()] = 0
        for events in shards:
            found = self.summaries(events, codes).join(rows, on="admission_id").join(columns, on="code")
            for step, name in enumerate(("count", *OF_VALUES)):
                own = found.filter(pl.col("width") > step)
                matrix[own["row"].to_numpy(), own["column"].to_numpy() + step] = own[name].to_numpy()
        return matrix

    def audit(self, matrix: Matrix, ids: pl.Series, columns: pl.DataFrame, rewritten: Rewritten) -> None:
        is_sampled = ids.is_in(rewritten.admissions["admission_id"].implode())
        again = self.features([rewritten.events], rewritten.codes, columns, ids.filter(is_sampled))
        if not np.array_equal(again, matrix[is_sampled.to_numpy()], equal_nan=True):
            raise RepbenchError(
                "Leakage audit of the trees: their features changed when the events after the cut were rewritten. "
                "Delete results/cohort and run again; if the audit still fails, report it as a fault in repbench."
            )
