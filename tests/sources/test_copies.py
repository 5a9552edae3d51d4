"""A table that repeats another is refused."""

import pytest

from helpers.meds_folders import ROWS, as_csv, read, run_of, saved
from repbench.errors import RepbenchError


def test_a_copied_shard_is_refused_before_any_job_and_empty_ones_are_not(tmp_path, monkeypatch):
    empty = {
        f"data/{n}.{kind}": rows
        for n in "xy"
        for kind, rows in (("parquet", ROWS[:0]), ("csv", b"patient_id,time,code\n\n"))
    }
    data = saved(tmp_path / "in", {"data/a.parquet": ROWS, **empty})
    assert len(run_of(tmp_path, monkeypatch, data=data).source_digests) == 6
    saved(tmp_path / "in", {"data/b.parquet": ROWS})
    with pytest.raises(RepbenchError, match=r"b\.parquet is a copy of rows in .*a\.parquet"):
        run_of(tmp_path, monkeypatch, data=data)


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        ({"data/a.parquet": ROWS, "data/b.csv": as_csv(ROWS.reverse()).encode()}, r"b\.csv is a copy .*a\.parquet"),
        ({"data/1.parquet": ROWS[:5], "data/2.parquet": ROWS[5:], "data/all.parquet": ROWS}, r"1\.parquet is .*all\."),
    ],
    ids=["saved again", "merged"],
)
def test_a_copy_with_other_bytes_is_refused_when_it_is_read(tmp_path, shards, message):
    with pytest.raises(RepbenchError, match=message):
        read(tmp_path, shards)
