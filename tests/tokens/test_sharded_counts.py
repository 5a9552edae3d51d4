"""Counting by shard, and binning all codes at once, give what the simple ways give."""

import numpy as np
import polars as pl
import pytest

from repbench.tokens import bins
from repbench.tokens.counts import count_training


def test_counts_over_many_shards_equal_those_over_one(simulated):
    events, rest = pl.concat(simulated.shards), (simulated.cohort.admissions, simulated.codes, "all", 11)
    groups = simulated.cohort.admissions.select("admission_id", group=pl.col("subject_id") % 17)
    shards = events.join(groups, on="admission_id").partition_by("group", include_key=False)
    many, one = count_training(shards, *rest), count_training([events], *rest)
    assert all(getattr(many, part).equals(getattr(one, part)) for part in ("codes", "values", "ranges", "patients"))


@pytest.mark.parametrize("width", [1, 2, 3, 8, 9, 99])
def test_bins_equal_searchsorted_in_each_row(width):
    rng = np.random.default_rng(width)
    table, rows = np.float32(np.sort(rng.integers(12, size=(5, width)))), rng.integers(5, size=400)
    values = np.float32(rng.integers(-1, 13, 400))
    expected = [np.searchsorted(table[row], value, side="right") for row, value in zip(rows, values, strict=True)]
    assert bins.assign_bins(table, rows, values).tolist() == expected
