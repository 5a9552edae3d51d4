"""Stored frames come back as they were written."""

import numpy as np
import polars as pl
import pytest

from repbench.io.frames import read_hidden, write_frame


@pytest.mark.parametrize("rows", [0, 1, 9000])
def test_states_come_back_complete_in_batches(tmp_path, rows):
    states = np.random.default_rng(0).random((rows, 3), np.float32)
    hidden = pl.DataFrame({"admission_id": np.arange(rows), "state": states})
    write_frame(hidden, tmp_path / "hidden.parquet", "hidden", "synthetic")
    found = read_hidden(tmp_path / "hidden.parquet")
    assert (found.schema, found.rows()) == (hidden.schema, hidden.rows())
