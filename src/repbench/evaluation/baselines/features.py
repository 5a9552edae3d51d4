"""The features of the trees: each code's counts and values before the prediction time, as a sparse matrix."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.arms import Tokenization
from repbench.evaluation.prediction import Array
from repbench.tokens.fit import is_tokenized

log = logging.getLogger(__name__)

# The fraction of the observation time that each shorter window covers. Each ends at the prediction time.
RECENT_WINDOWS = {"half": 1 / 2, "eighth": 1 / 8}
COUNTS = ("count", *(f"count_{window}" for window in RECENT_WINDOWS))
VALUES = ("last", "lowest", "highest", "mean", *(f"mean_{window}" for window in RECENT_WINDOWS))
FEATURES = (*COUNTS, *VALUES)
# LightGBM takes anything below 1e-35 for a missing value, so a measured 0 is stored as this.
MEASURED_ZERO = 1e-30


@dataclass(frozen=True)
class Featurizer:
    """Summarizes the events of the families that `spec` reads, under their native codes."""

    spec: Tokenization
    observation_hours: float

    def columns(
        self,
        shards: Iterable[pl.DataFrame],
        codes: pl.DataFrame,
        training: pl.DataFrame,
        min_patients: int,
        max_columns: int | None = None,
    ) -> pl.DataFrame:
        """Choose the codes, commonest in `training` first, and give each its first `column` and its `width`.

        A code needs `min_patients` for its counts, and as many with a value for the rest. A patient is in one shard.
        """
        counts_by_shard = (
            self._early_events(events, codes, training["admission_id"])
            .join(training.lazy().select("admission_id", "subject_id"), on="admission_id")
            .group_by("subject_id", "code")
            .agg(has_value=pl.col("value").is_not_null().any())
            .group_by("code")
            .agg(patients=pl.len(), with_values=pl.sum("has_value"))
            .collect()
            for events in shards
        )
        seen = pl.concat(counts_by_shard).group_by("code").sum().sort("patients", "code", descending=[True, False])
        width = len(COUNTS) + len(VALUES) * (pl.col("with_values") >= min_patients).cast(pl.Int32)
        common = seen.filter(pl.col("patients") >= min_patients)
        common = common.with_columns(column=width.cum_sum() - width, width=width)
        kept = common.filter(pl.col("column") < max_columns) if max_columns else common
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
        """The matrix, with a row for each of `ids`. A feature that an admission lacks has no entry."""
        by_code = codes.select("code").join(columns, on="code", how="left", maintain_order="left")
        # LightGBM needs a column, even where no code has enough patients.
        rows, width = ids.to_frame("admission_id").with_row_index("row"), max(1, int(columns["width"].sum()))
        blocks, block_rows = [], []
        for events in shards:
            in_shard = rows.join(events.select("admission_id").unique(), on="admission_id").with_row_index("place")
            lazy = self._early_events(events, codes, in_shard["admission_id"])
            early = lazy.join(in_shard.lazy(), on="admission_id", maintain_order="left").collect()
            early = early.select("place", "offset", "value").hstack(by_code.drop("code")[early["code"]])
            blocks.append(self._block(early.drop_nulls("column"), len(in_shard), width))
            block_rows.append(in_shard["row"])
        stacked = sparse.vstack(blocks, format="csr")
        del blocks  # Or the matrix would be in memory three times.
        return stacked[pl.concat(block_rows).arg_sort().to_numpy()]

    def _early_events(self, events: pl.DataFrame, codes: pl.DataFrame, ids: pl.Series) -> pl.LazyFrame:
        read = codes.select(is_tokenized(self.spec)).to_series().arg_true().cast(pl.Int32)
        return events.lazy().filter(
            pl.col("admission_id").is_in(ids.implode()),
            pl.col("code").is_in(read.implode()),
            pl.col("slot") <= BODY_SLOT,
            pl.col("offset") <= microseconds(self.observation_hours),
        )

    def _block(self, early: pl.DataFrame, height: int, width: int) -> sparse.csr_matrix:
        """One shard's rows. `early` has events in order of time, with their row's `place`, `column` and `width`."""
        cells = early["place"].to_numpy().astype(np.int64) * width + early["column"].to_numpy()
        order = np.argsort(cells, kind="stable")
        starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        entries = self._summaries(early["offset"].to_numpy()[order], early["value"].to_numpy()[order], starts)
        place, column, code_width = (early[name].to_numpy()[order[starts]] for name in ("place", "column", "width"))
        steps = np.arange(len(FEATURES), dtype=np.int32)
        is_stored = ~np.isnan(entries) & (steps < code_width[:, None])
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
        summaries = {
            "count": np.diff(starts, append=len(value)),
            "last": value[np.maximum(latest, starts)],
            "lowest": np.fmin.reduceat(value, starts),
            "highest": np.fmax.reduceat(value, starts),
            "mean": mean(has_value),
        }
        for window, fraction in RECENT_WINDOWS.items():
            is_recent = offset > microseconds(self.observation_hours * (1 - fraction))
            summaries |= {f"count_{window}": count(is_recent), f"mean_{window}": mean(is_recent & has_value)}
        return np.stack([summaries[name] for name in FEATURES], axis=1, dtype=np.float32)
