"""The quick reader gives the careful reader's rows, or leaves the file to it."""

import csv
import gzip
import io
from datetime import datetime

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.hospitals import read_meds
from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.io import plain_csv, tables
from repbench.io.csv_shape import NotPlainError, filled_lines
from repbench.io.headers import Header
from repbench.io.plain_csv import typed_blocks
from repbench.sources import layout, sharded_rows
from repbench.sources.meds.events import add_meds
from repbench.sources.ordering import in_order
from repbench.sources.sharded_rows import ShardedRows, shards_of
from repbench.sources.writer import writing_meds

WANTED = {"name": "text", "id": "key", "time": "time", "value": "number", "absent": "number", "flag": "flag"}
REQUIRED = {"name": "text", "id": "key"}
HEADER = b"name,id,unread,time,value,flag\n"
ROWS = 'a,1,x,2180-07-23 14:30:00,1.5,1\n"µ, ""b""",-2,"",,,\n\n,1,"y,z",2180-07-23 14:30:00,"2e3",false\n'.encode()
EDITS = [
    b"",
    b'"',
    b",",
    b"\n",
    b"\r",
    b"\r\n",
    b" ",
    b"\t",
    b"\xb5",
    b"\xef\xbb\xbf",
    b"\0",
    b"NA",
    b".0",
    b'""',
    b"Z",
    b"+",
    b"-",
    b"6",
    b"e99",
]


@pytest.fixture(scope="module")
def db():
    with tables.connect(threads=1) as connection:
        yield connection


def quickly(db, path):
    header = Header(path, tuple(HEADER.decode().strip().split(",")))
    return pl.concat(typed_blocks(db, header, WANTED, threads=2))


def carefully(db, path):
    with tables.typed_rows(db, path, path.parent, REQUIRED, WANTED, mark_forms=True) as rows:
        return pl.concat(tables.blocks_of(db, rows))


@pytest.mark.parametrize("block_bytes", [1, 40, 1000])
@pytest.mark.parametrize(
    "saved",
    [bytes, gzip.compress, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), lambda text: text[:-1]],
    ids=["as it is", "gzipped", "from a spreadsheet", "without the last line end"],
)
def test_usual_files_are_plain_wherever_their_blocks_end(db, tmp_path, monkeypatch, block_bytes, saved):
    monkeypatch.setattr(plain_csv, "BLOCK_BYTES", block_bytes)
    (tmp_path / "given.csv").write_bytes(saved(HEADER + ROWS.replace(b"\n\n", b"\n")))
    time = datetime(2180, 7, 23, 14, 30)
    assert quickly(db, tmp_path / "given.csv").rows() == [
        ("a", 1, time, 1.5, None, True, None),
        ('µ, "b"', -2, None, None, None, None, None),
        (None, 1, time, 2000, None, False, None),
    ]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, len(ROWS)), st.integers(0, 1), st.sampled_from(EDITS)), max_size=2))
def test_whatever_is_taken_for_plain_reads_as_it_does_in_duckdb(db, tmp_path_factory, edits):
    path, rows = tmp_path_factory.mktemp("edited") / "given.csv", ROWS
    for at, replaced, text in edits:
        rows = rows[:at] + text + rows[at + replaced :]
    path.write_bytes(HEADER + rows)
    try:
        found = quickly(db, path)
    except NotPlainError:
        assert edits
    else:
        expected = carefully(db, path)
        assert (found.schema, found.rows()) == (expected.schema, expected.rows())


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.text('a,"µ', max_size=40), min_size=2, max_size=4), min_size=1, max_size=4))
def test_fields_are_counted_line_by_line_as_python_writes_them(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    lines = text.getvalue().encode()
    if all(len(row) == 3 for row in rows):
        assert filled_lines(lines + b"\r\n", ",", 3).tolist() == [True] * len(rows) + [False]
    else:
        with pytest.raises(NotPlainError):
            filled_lines(lines, ",", 3)


@pytest.mark.parametrize(
    "row",
    [
        b"a,1,x,2180-07-23 14:30:60,1,1",
        b"a,1,x,2180-02-30 14:30:00,1,1",
        b"a,1,x,80-07-23 14:30:00,1,1",
        b"a,1,x,2180-07-23 14:30:00Z,1,1",
        b"a,1.5,x,,1,1",
        b"a,9223372036854775808,x,,1,1",
        b"a,1,x,,1e60,1",
        b"a,1,x,,nan,1",
        b"a,1,x,,1,maybe",
        b"a,1,x,,1\na,1,x,,1,1,",
    ],
)
def test_what_a_lenient_parser_would_misread_is_not_plain(db, tmp_path, row):
    (tmp_path / "given.csv").write_bytes(HEADER + ROWS + row + b"\n")
    with pytest.raises(NotPlainError):
        quickly(db, tmp_path / "given.csv")


def ingest(tmp_path, text):
    (tmp_path / "given").mkdir()
    (tmp_path / "given" / "0.csv").write_bytes(text)
    with writing_meds(tmp_path / "meds", "given", shards=3, split_seed=0, threads=2) as writer:
        add_meds(writer, tmp_path / "given", Columns())
    return tmp_path / "meds"


def test_a_file_that_turns_odd_in_its_last_block_is_read_once_and_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_csv, "BLOCK_BYTES", 200)
    rows = "".join(f"{subject},2180-07-23 14:30:00,Âµ\n" for subject in range(50)) + "50,2180-07-23T14:30,µ\n"
    folder = ingest(tmp_path, f"subject_id,time,code\n{rows}".encode())
    assert read_meds(folder).select("subject_id", "code").rows() == [*((n, "Âµ") for n in range(50)), (50, "µ")]
    description = layout.read_description(folder)
    assert description["event_counts"] == [{"source": "MEDS shards", "fate": "kept", "events": 51, "patients": 51}]
    assert {row["rows"] for row in description["column_counts"]} == {51}


def test_a_row_that_opens_like_a_compressed_file_is_read(tmp_path):
    assert read_meds(ingest(tmp_path, b"code,subject_id,time\nx^2,1,\n"))["code"].to_list() == ["x^2"]


def test_a_shard_stores_no_code_but_its_own(tmp_path):
    folder = ingest(tmp_path, b"subject_id,time,code\n" + "".join(f"{n},,CODE{n}\n" for n in range(30)).encode())
    for shard in range(3):
        rows = pq.read_table(layout.shard_path(folder, shard), read_dictionary=["code"]).combine_chunks()
        assert rows["code"].chunk(0).dictionary.to_pylist() == sorted(f"CODE{n}" for n in rows["subject_id"])


@pytest.mark.parametrize("title", [b"", b"Export\n"], ids=["quick reader", "careful reader"])
def test_rows_without_a_code_or_a_subject_are_left_out_and_counted(tmp_path, title):
    folder = ingest(tmp_path, title + b"subject_id,time,code\n1,,A\n1,,\n2,,\n,,B\n")
    assert read_meds(folder).select("subject_id", "code").rows() == [(1, "A")]
    fates = {row["fate"]: row["events"] for row in layout.read_description(folder)["event_counts"]}
    assert fates == {"kept": 1, "left out: no code": 2, "left out: no subject_id": 1}
    filled = {row["column"]: (row["rows"], row["filled"]) for row in layout.read_description(folder)["column_counts"]}
    assert [filled[name] for name in ("subject_id", "time", "code")] == [(4, 3), (4, 0), (4, 2)]


@pytest.mark.parametrize(("last", "cause"), [(b"7,secret,A", "column time"), (b"7,,A,secret", "line 300002")])
def test_a_bad_row_after_many_blocks_is_explained_and_not_quoted(tmp_path, monkeypatch, last, cause):
    monkeypatch.setattr(tables, "ROWS_PER_BLOCK", 10_000)
    with pytest.raises(RepbenchError, match=rf"0\.csv.*{cause}") as raised:
        ingest(tmp_path, b"subject_id,time,code\n" + b"1,2180-07-23 14:30:00,A\n" * 300_000 + last + b"\n")
    assert "secret" not in str(raised.value)
    assert not (tmp_path / "meds").exists()


@pytest.mark.parametrize("rows_per_piece", [1, 100, 10_000])
def test_each_row_comes_back_in_its_patients_shard(tmp_path, monkeypatch, rows_per_piece):
    monkeypatch.setattr(sharded_rows, "ROWS_PER_PIECE", rows_per_piece)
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
    sizes = np.bincount(shards_of(pl.Series(np.arange(8000) * spacing), 8))
    assert sizes == pytest.approx([1000] * 8, rel=0.1)


@pytest.mark.parametrize("rows", [0, 1, 2, 3000])
def test_the_order_of_events_is_that_of_a_full_sort(rows):
    rng = np.random.default_rng(rows)

    def column(values, dtype):
        return pl.Series(values, dtype=dtype).gather(rng.integers(len(values), size=rows))

    events = pl.DataFrame(
        {
            "subject_id": column([-(2**62), -1, 0, 2**62], pl.Int64),
            "time": column([None, -5, 0, 2**60], pl.Int64).cast(pl.Datetime),
            "code": column(range(40), pl.UInt32),
            "numeric_value": column([None, -np.inf, -1.0, 2.5, np.inf], pl.Float32),
            "hadm_id": column([None, -3, 4], pl.Int64),
        }
    )
    for given_order in (events, events.sort("time", "subject_id")):
        assert in_order(given_order).equals(events.sort(pl.all()))
