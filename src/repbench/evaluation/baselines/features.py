"""The features of the trees: each code's counts and values before the prediction time, as a sparse matrix."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from repbench.cohort.events import microseconds
from repbench.cohort.sample_events import Block, SampleEvents
from repbench.config.arms import Tokenization
from repbench.evaluation.prediction import Array
from repbench.tokens.fit import is_tokenized

log = logging.getLogger(__name__)

# Two recent windows end at the prediction time. In an admission they are fractions of its time so far.
FRACTIONS_OF_STAY = {"recent": 1 / 2, "latest": 1 / 8}
HOURS_OF_HISTORY = {"recent": 30 * 24, "latest": 24}
COUNTS = ("count", *(f"count_{window}" for window in FRACTIONS_OF_STAY))
VALUES = ("last", "lowest", "highest", "mean", *(f"mean_{window}" for window in FRACTIONS_OF_STAY))
FEATURES = (*COUNTS, *VALUES)
# LightGBM takes anything below 1e-35 for a missing value, so a measured 0 is stored as this.
MEASURED_ZERO = 1e-30


@dataclass(frozen=True)
class Featurizer:
    """Summarizes the events of the families that `spec` reads, under their native codes."""

    spec: Tokenization

    def columns(self, training: SampleEvents, min_patients: int, max_columns: int | None = None) -> pl.DataFrame:
        """Choose the codes, commonest in `training` first, and give each its first `column` and its `width`.

        A code needs `min_patients` for its counts, and as many with a value for the rest.
        """
        codes = training.codes
        counts_by_shard = (self._patients_by_code(blocks, codes) for blocks in training.blocks_by_shard())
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

    def features(self, events: SampleEvents, columns: pl.DataFrame) -> sparse.csr_matrix:
        """The matrix, with a row for each sample. A feature that a sample lacks has no entry."""
        by_code = events.codes.select("code").join(columns, on="code", how="left", maintain_order="left").drop("code")
        # LightGBM needs a column, even where no code has enough patients.
        width, blocks, block_rows = max(1, int(columns["width"].sum())), [], []
        for samples, early in events.blocks():
            early = _with_sample_columns(early, samples, place=pl.int_range(pl.len()), **self._window_starts())
            early = early.hstack(by_code[early["code"]]).drop_nulls("column")
            blocks.append(self._block(early, len(samples), width))
            block_rows.append(samples["row"])
        stacked = sparse.vstack(blocks, format="csr")
        del blocks  # Or the matrix would be in memory three times.
        return stacked[pl.concat(block_rows).arg_sort().to_numpy()]

    def _patients_by_code(self, blocks: Iterable[Block], codes: pl.DataFrame) -> pl.DataFrame:
        """How many of one shard's patients have each code, and how many have a value of it."""
        has_value = pl.col("value").is_not_null().any()
        pairs = pl.concat(
            _with_sample_columns(early, samples, subject_id=pl.col("subject_id"))
            .group_by("subject_id", "code")
            .agg(has_value=has_value)
            for samples, early in blocks
        )
        pairs = pairs.filter(codes.select(is_tokenized(self.spec)).to_series().gather(pairs["code"]))
        by_patient = pairs.group_by("subject_id", "code").agg(pl.col("has_value").any())
        return by_patient.group_by("code").agg(patients=pl.len(), with_values=pl.sum("has_value"))

    def _window_starts(self) -> dict[str, pl.Expr]:
        elapsed = pl.col("elapsed")
        if self.spec.history == "patient":
            return {name: elapsed - microseconds(hours) for name, hours in HOURS_OF_HISTORY.items()}
        return {name: elapsed * (1 - fraction) for name, fraction in FRACTIONS_OF_STAY.items()}

    def _block(self, early: pl.DataFrame, height: int, width: int) -> sparse.csr_matrix:
        """One block's rows. `early` has events in order of time, with their row's `place`, `column` and `width`."""
        cells = early["place"].to_numpy().astype(np.int64) * width + early["column"].to_numpy()
        order = np.argsort(cells, kind="stable")
        starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        is_recent = {name: (early["offset"] > early[name]).to_numpy()[order] for name in FRACTIONS_OF_STAY}
        entries = self._summaries(early["value"].to_numpy()[order], is_recent, starts)
        place, column, code_width = (early[name].to_numpy()[order[starts]] for name in ("place", "column", "width"))
        steps = np.arange(len(FEATURES), dtype=np.int32)
        is_stored = ~np.isnan(entries) & (steps < code_width[:, None])
        stored = entries[is_stored]
        stored[np.abs(stored) < MEASURED_ZERO] = MEASURED_ZERO
        where = place.repeat(is_stored.sum(axis=1)), (column[:, None] + steps)[is_stored]
        return sparse.csr_matrix((stored, where), shape=(height, width))

    def _summaries(self, value: Array, in_window: dict[str, Array], starts: Array) -> Array:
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
        for window, is_recent in in_window.items():
            summaries |= {f"count_{window}": count(is_recent), f"mean_{window}": mean(is_recent & has_value)}
        return np.stack([summaries[name] for name in FEATURES], axis=1, dtype=np.float32)


def _with_sample_columns(events: pl.DataFrame, samples: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
    """Give each event of a block these columns of its sample."""
    counts = samples["events"].to_numpy()
    return events.with_columns(
        pl.Series(each.name, each.to_numpy().repeat(counts)) for each in samples.select(**columns)
    )
