"""Rows reach their shards once each, and those left out are counted."""

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import read_meds
from helpers.meds_folders import read_csv_shard
from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.io import tables
from repbench.sources import layout, staging
from repbench.sources.staging import ShardedRows, shard_numbers


def test_rows_without_a_code_or_a_subject_are_left_out_and_counted(tmp_path):
    folder = read_csv_shard(tmp_path, b"subject_id,time,code\n1,,A\n1,,\n2,,\n,,B\n")
    assert read_meds(folder).select("subject_id", "code").rows() == [(1, "A")]
    reasons = {row["reason"]: row["events"] for row in layout.read_description(folder)["event_counts"]}
    assert reasons == {"kept": 1, "left out: no code": 2, "left out: no subject_id": 1}
    filled = {row["column"]: (row["rows"], row["filled"]) for row in layout.read_description(folder)["column_counts"]}
    assert [filled[name] for name in ("subject_id", "time", "code")] == [(4, 3), (4, 0), (4, 2)]


@pytest.mark.parametrize(("last", "cause"), [(b"7,secret,A", "column time"), (b"7,,A,secret", "line 300002")])
def test_a_bad_row_after_many_blocks_is_explained_and_not_quoted(tmp_path, monkeypatch, last, cause):
    monkeypatch.setattr(tables, "ROWS_PER_BLOCK", 10_000)
    with pytest.raises(RepbenchError, match=rf"0\.csv.*{cause}") as raised:
        read_csv_shard(tmp_path, b"subject_id,time,code\n" + b"1,2180-07-23 14:30:00,A\n" * 300_000 + last + b"\n")
    assert "secret" not in str(raised.value)
    assert not (tmp_path / "meds").exists()


@pytest.mark.parametrize("rows_per_piece", [1, 100, 10_000])
def test_each_row_comes_back_in_its_patients_shard(tmp_path, monkeypatch, rows_per_piece):
    monkeypatch.setattr(staging, "ROWS_PER_PIECE", rows_per_piece)
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"subject_id": [None, *rng.integers(-50, 50, 999).tolist()]}).with_row_index()
    staged = ShardedRows(tmp_path / "rows", shards=4)
    for block in [rows.clear(), *rows.iter_slices(70)]:
        staged.add(block)
    staged.flush()
    found = pl.concat(piece.with_columns(shard=n) for n in range(4) for piece in staged.read(n))
    assert found.sort("index").drop("shard").equals(rows)
    assert found.n_unique(["subject_id", "shard"]) == rows["subject_id"].n_unique()


@pytest.mark.parametrize("spacing", [1, 10, 1024, 100_000_000])
def test_shards_are_even_however_the_ids_are_spaced(spacing):
    sizes = np.bincount(shard_numbers(pl.Series(np.arange(8000) * spacing), 8))
    assert sizes == pytest.approx([1000] * 8, rel=0.1)


def test_a_table_of_several_blocks_is_counted_once(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_PER_BLOCK", 7)
    rows = "".join(f"{n % 25},2180-07-23 14:30:00,Âµ\n" for n in range(50)) + "25,2180-07-23T14:30,µ\n"
    folder = read_csv_shard(tmp_path, f"subject_id,time,code\n{rows}".encode())
    assert read_meds(folder).select("subject_id", "code").rows() == [*((n // 2, "Âµ") for n in range(50)), (25, "µ")]
    description = layout.read_description(folder)
    assert description["event_counts"] == [{"source": "MEDS shards", "reason": "kept", "events": 51, "patients": 26}]
    assert {row["rows"] for row in description["column_counts"]} == {51}


def test_a_column_gives_one_event_however_many_blocks_repeat_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_PER_BLOCK", 3)
    text = "subject_id,time,code,Race\n" + "1,,A,WHITE\n+2,,A,ASIAN\n" * 10 + "3,,A,NA\n"
    folder = read_csv_shard(tmp_path, text.encode(), columns=Columns(as_events={"Race": "RACE"}))
    made = read_meds(folder).filter(pl.col("code") != "A")
    assert made.select("subject_id", "code").rows() == [(1, "RACE//WHITE"), (2, "RACE//ASIAN")]
    counts = {row["reason"]: row["events"] for row in layout.read_description(folder)["event_counts"]}
    assert counts == {"kept": 21, "kept: made from a column": 2}
