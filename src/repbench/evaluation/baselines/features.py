"""The features of the trees: each code's counts and values before the prediction time, as a sparse matrix."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from repbench.checks.future import Rewritten
from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.arms import Tokenization
from repbench.errors import RepbenchError
from repbench.evaluation.prediction import Array
from repbench.tokens.fit import in_timeline

log = logging.getLogger(__name__)

# The shares of the observation time that the shorter windows cover. Each ends at the prediction time.
RECENT_WINDOWS = {"half": 1 / 2, "eighth": 1 / 8}
COUNTS = ("count", *(f"count_{window}" for window in RECENT_WINDOWS))
VALUES = ("last", "lowest", "highest", "mean", *(f"mean_{window}" for window in RECENT_WINDOWS))
FEATURES = (*COUNTS, *VALUES)
# To LightGBM a stored 0 is as absent as no entry, and so is all below 1e-35. This stands for a measured 0.
MEASURED_ZERO = 1e-30


@dataclass(frozen=True)
class Featurizer:
    """It reads the families of `spec`, under their native codes."""

    spec: Tokenization
    observation_hours: float

    def columns(
        self,
        shards: Iterable[pl.DataFrame],
        codes: pl.DataFrame,
        training: pl.DataFrame,
        min_patients: int,
        most: int | None = None,
    ) -> pl.DataFrame:
        """Each code's first `column` and its `width`, from the code of most `training` patients down.

        A code needs `min_patients` for its counts, and as many with a value for the rest. A patient is in one shard.
        """
        tallies = (
            self._early(events, codes, training["admission_id"])
            .join(training.lazy().select("admission_id", "subject_id"), on="admission_id")
            .group_by("subject_id", "code")
            .agg(has_value=pl.col("value").is_not_null().any())
            .group_by("code")
            .agg(patients=pl.len(), with_values=pl.sum("has_value"))
            .collect()
            for events in shards
        )
        seen = pl.concat(tallies).group_by("code").sum().sort("patients", "code", descending=[True, False])
        width = len(COUNTS) + len(VALUES) * (pl.col("with_values") >= min_patients).cast(pl.Int32)
        common = seen.filter(pl.col("patients") >= min_patients)
        common = common.with_columns(column=width.cum_sum() - width, width=width)
        kept = common.filter(pl.col("column") < most) if most else common
        without_values = kept.filter(pl.col("with_values") > 0, width=len(COUNTS))
        log.info(
            "%s codes are read, %s of them without their values, which too few patients have. "
            "Left out: %s with too few patients, and %s past baseline_features",
            *(f"{n:,}" for n in (len(kept), len(without_values), len(seen) - len(common), len(common) - len(kept))),
        )
        return kept.with_columns(code=codes["code"].gather(kept["code"])).select("code", "column", "width")

    def features(
        self, shards: Iterable[pl.DataFrame], codes: pl.DataFrame, columns: pl.DataFrame, ids: pl.Series
    ) -> sparse.csr_matrix:
        """A row for each of `ids`. What an admission lacks has no entry."""
        by_code = codes.select("code").join(columns, on="code", how="left", maintain_order="left")
        # LightGBM needs a column, even where no code has enough patients.
        rows, width = ids.to_frame("admission_id").with_row_index("row"), max(1, int(columns["width"].sum()))
        blocks, placed = [], []
        for events in shards:
            own = rows.join(events.select("admission_id").unique(), on="admission_id").with_row_index("place")
            lazy = self._early(events, codes, own["admission_id"])
            early = lazy.join(own.lazy(), on="admission_id", maintain_order="left").collect()
            early = early.select("place", "offset", "value").hstack(by_code.drop("code")[early["code"]])
            blocks.append(self._block(early.drop_nulls("column"), len(own), width))
            placed.append(own["row"])
        stacked = sparse.vstack(blocks, format="csr")
        del blocks  # Or the matrix would be in memory three times.
        return stacked[pl.concat(placed).arg_sort().to_numpy()]

    def audit(self, matrix: sparse.csr_matrix, ids: pl.Series, columns: pl.DataFrame, rewritten: Rewritten) -> None:
        is_sampled = ids.is_in(rewritten.admissions["admission_id"].implode())
        again = self.features([rewritten.events], rewritten.codes, columns, ids.filter(is_sampled))
        if (again != matrix[is_sampled.to_numpy()]).nnz:
            raise RepbenchError(
                "Leakage audit of the trees: their features changed when the events after the cut were rewritten. "
                "Delete results/cohort and run again; if the audit still fails, report it as a fault in repbench."
            )

    def _early(self, events: pl.DataFrame, codes: pl.DataFrame, ids: pl.Series) -> pl.LazyFrame:
        read = codes.select(in_timeline(self.spec)).to_series().arg_true().cast(pl.Int32)
        return events.lazy().filter(
            pl.col("admission_id").is_in(ids.implode()),
            pl.col("code").is_in(read.implode()),
            pl.col("slot") <= BODY_SLOT,
            pl.col("offset") <= microseconds(self.observation_hours),
        )

    def _block(self, early: pl.DataFrame, height: int, width: int) -> sparse.csr_matrix:
        """`early` are events in order of time, with their admission's `place` and their code's `column` and `width`."""
        cells = early["place"].to_numpy().astype(np.int64) * width + early["column"].to_numpy()
        order = np.argsort(cells, kind="stable")
        starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        entries = self._summaries(early["offset"].to_numpy()[order], early["value"].to_numpy()[order], starts)
        place, column, own_width = (early[name].to_numpy()[order[starts]] for name in ("place", "column", "width"))
        steps = np.arange(len(FEATURES), dtype=np.int32)
        is_stored = ~np.isnan(entries) & (steps < own_width[:, None])
        stored = entries[is_stored]
        stored[np.abs(stored) < MEASURED_ZERO] = MEASURED_ZERO
        where = place.repeat(is_stored.sum(axis=1)), (column[:, None] + steps)[is_stored]
        return sparse.csr_matrix((stored, where), shape=(height, width))

    def _summaries(self, offset: Array, value: Array, starts: Array) -> Array:
        """A row of `FEATURES` for each run of events that begins at one of `starts`. NaN is for no entry."""
        has_value = ~np.isnan(value)

        def count(chosen: Array) -> Array:
            counts = np.add.reduceat(chosen, starts)
            return np.where(counts, counts, np.nan)

        def mean(chosen: Array) -> Array:
            return np.add.reduceat(np.where(chosen, value, 0), starts, dtype=np.float64) / count(chosen)

        latest = np.maximum.reduceat(np.arange(len(value)) * has_value, starts)
        found = {
            "count": np.diff(starts, append=len(value)),
            "last": value[np.maximum(latest, starts)],
            "lowest": np.fmin.reduceat(value, starts),
            "highest": np.fmax.reduceat(value, starts),
            "mean": mean(has_value),
        }
        for window, share in RECENT_WINDOWS.items():
            is_recent = offset > microseconds(self.observation_hours * (1 - share))
            found |= {f"count_{window}": count(is_recent), f"mean_{window}": mean(is_recent & has_value)}
        return np.stack([found[name] for name in FEATURES], axis=1, dtype=np.float32)
