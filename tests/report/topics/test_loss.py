"""The points of the loss curves."""

import numpy as np
import polars as pl

from repbench.io.frames import write_table
from repbench.report.topics.loss import compute_tables


def test_a_loss_curve_is_averaged_in_stretches(tmp_path):
    write_table(pl.DataFrame({"tokens": np.arange(1, 101), "loss": np.arange(100.0)}), tmp_path / "loss.csv", "ward")
    table = compute_tables({"a": {1: tmp_path / "loss.csv"}})["loss"]
    assert (len(table), table.row(0), table.row(-1)) == (50, ("a", 1, 2, 0.5), ("a", 1, 100, 98.5))
