"""Rank the columns of a sparse matrix by how much of a target each explains alone."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from repbench.evaluation.prediction import Array

BINS, ROWS_FOR_EDGES, ROWS_PER_BLOCK = 4, 30_000, 1000
# Each group counts as if it had this many more rows at the mean, so that a few rows can't win by chance.
SHRINKAGE = 20


@dataclass(frozen=True)
class ColumnScreen:
    """Scores each column by splitting the rows into five groups: those without an entry, and the others' quartiles."""

    features: sparse.csr_matrix
    edges: Array  # A row for each edge between quartiles.

    @classmethod
    def fitted_on(cls, features: sparse.csr_matrix, rows: Array) -> Self:
        sample = features[rows[:: max(1, math.ceil(len(rows) / ROWS_FOR_EDGES))]]
        quantiles = (pl.col("value").quantile(n / BINS, "lower").alias(str(n)) for n in range(1, BINS))
        quartiles = pl.DataFrame({"column": sample.indices, "value": sample.data}).group_by("column").agg(quantiles)
        edges = np.zeros((BINS - 1, features.shape[1]), np.float32)
        edges[:, quartiles["column"].to_numpy()] = quartiles.drop("column").to_numpy().T
        return cls(features, edges)

    def gains(self, rows: Array, target: Array) -> Array:
        """For each column, the sum of squares of `target` between its groups."""
        centred, size = target - target.mean(), BINS * self.features.shape[1]
        sums, counts = np.zeros(size), np.zeros(size)
        for start in range(0, len(rows), ROWS_PER_BLOCK):
            part = slice(start, start + ROWS_PER_BLOCK)
            block = self.features[rows[part]]
            columns = block.indices.astype(np.intp)
            groups = BINS * columns
            for edge in self.edges:
                groups += block.data > edge.take(columns)
            sums += np.bincount(groups, centred[part].repeat(np.diff(block.indptr)), size)
            counts += np.bincount(groups, minlength=size)
        sums, counts = sums.reshape(-1, BINS), counts.reshape(-1, BINS)
        absent = sums.sum(axis=1) ** 2 / (len(rows) - counts.sum(axis=1) + SHRINKAGE)
        return absent + (sums**2 / (counts + SHRINKAGE)).sum(axis=1)

    def add_best(self, columns: Array, rows: Array, target: Array, count: int) -> Array:
        """Add to `columns` the `count` others with the highest gains."""
        ranked = np.argsort(-self.gains(rows, target), kind="stable")
        return np.union1d(columns, ranked[~np.isin(ranked, columns)][:count])
