"""The shards that repbench writes are sorted, and laid out as MEDS asks."""

import meds
import numpy as np
import polars as pl
import pyarrow.parquet as pq

from helpers.hospitals import at, rows_of, write_meds
from helpers.meds_folders import read_csv_shard
from repbench.sources import layout


def test_a_shard_stores_no_code_but_its_own(tmp_path):
    folder = read_csv_shard(
        tmp_path, b"subject_id,time,code\n" + "".join(f"{n},,CODE{n}\n" for n in range(30)).encode()
    )
    for shard in range(3):
        rows = pq.read_table(layout.shard_path(folder, shard), read_dictionary=["code"]).combine_chunks()
        assert rows["code"].chunk(0).dictionary.to_pylist() == sorted(f"CODE{n}" for n in rows["subject_id"])


def test_the_names_that_spare_an_import_are_those_of_the_meds_package():
    assert (meds.train_split, meds.tuning_split, meds.held_out_split) == layout.SPLITS
    assert (meds.data_subdirectory, meds.dataset_metadata_filepath) == (layout.DATA_FOLDER, layout.DESCRIPTION_FILE)
    assert (meds.code_metadata_filepath, meds.subject_splits_filepath) == (layout.CODES_FILE, layout.SPLITS_FILE)


def test_a_shard_is_in_order_of_patient_time_code_and_value(tmp_path):
    rng = np.random.default_rng(0)
    options = {
        "subject_id": [-(2**62), -1, 0, 2**62],
        "time": [None, at(-5), at(0), at(9)],
        "code": [f"{letter}{n}" for letter in "bµBa" for n in (2, 10)],
        "numeric_value": [None, -1.0, 2.5],
    }
    rows = rows_of([{name: values[rng.integers(len(values))] for name, values in options.items()} for _ in range(500)])
    written = pl.read_parquet(layout.shard_path(write_meds(tmp_path / "meds", rows), 0))
    assert written.rows() == sorted(rows.rows(), key=lambda row: [(cell is not None, cell) for cell in row])
