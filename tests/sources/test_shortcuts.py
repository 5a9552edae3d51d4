"""Quick paths, blocks and estimates change no result."""

import gzip
from collections import Counter
from contextlib import suppress

import meds
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from helpers.hospitals import event, prepare, rows_of, stay, write_meds
from repbench.cohort.admissions import KEY
from repbench.cohort.events import EVENT_SCHEMA, Joining
from repbench.errors import RepbenchError
from repbench.io import plain_text
from repbench.io.conversions import converted, quickly_converted
from repbench.io.frames import read_frame, read_hidden, write_frame
from repbench.io.headers import estimated_rows
from repbench.io.tables import connect, read_small_table
from repbench.sources import layout, locate
from repbench.tokens import apply, bins
from repbench.tokens.counts import count_training

USUAL = {"id": "-120", "key": "77", "number": "-1.25e3", "precise_number": "5.1", "time": "2180-07-23 14:30:00"}
TRAPS = ["1.5", "0x10", "1e3", "1_000", "nan", "NA", "1,5", "1e99", "  21-07-23 14:30:00", "21-07-23 14:30:00  "]
TRAPS += ["2180-07-23 14:30+01", "2180-07-23 24:00:00", "2180-02-30 14:30:00", "2180-7-3   14:30:00", "infinity"]


@pytest.fixture(scope="module")
def db():
    with connect() as connection:
        yield connection


@pytest.mark.parametrize("kind", USUAL)
@given(edits=st.lists(st.tuples(st.integers(0, 19), st.text("0129 -+.,:eTZ_x", max_size=2)), max_size=20))
@example(edits=[])
def test_a_quick_conversion_gives_the_careful_ones_value_or_none(db, kind, edits):
    texts = [USUAL[kind], *TRAPS, *(USUAL[kind][:at] + text + USUAL[kind][at + 1 :] for at, text in edits)]
    quick, careful = quickly_converted("c", "VARCHAR", kind), converted("c", "VARCHAR", kind, "NULL", False)
    rows = db.execute(f"SELECT {quick}, {careful} FROM (SELECT unnest(?) AS c)", [texts]).fetchall()
    assert rows[0][0] is not None
    assert [text for text, (one, other) in zip(texts, rows, strict=True) if one not in (None, other)] == []


@pytest.mark.parametrize("chunk_bytes", range(6, 12))
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a,b\n1,2\n \t\n3,4\n", b"a,b\n1,2\n\n3,4\n"),
        ("a,b\n1,µ\n2,µ\n".encode(), "a,b\n1,µ\n2,µ\n".encode()),
        (b"a,b\r\n1,2\r\n3,4\n", b"a,b\n1,2\n3,4\n"),
    ],
)
def test_a_csv_is_checked_alike_wherever_its_chunks_end(tmp_path, monkeypatch, chunk_bytes, content, expected):
    monkeypatch.setattr(plain_text, "CHUNK_BYTES", chunk_bytes)
    (tmp_path / "given.csv").write_bytes(content)
    assert plain_text.readable(tmp_path / "given.csv", tmp_path / "spare.csv").path.read_bytes() == expected


@pytest.mark.parametrize("chunk_bytes", range(6, 12))
@pytest.mark.parametrize("text", ["a,b\n1,Â\n2,x\n", "a,b\n1,x\n2,Â"])
def test_half_a_character_is_found_wherever_the_chunks_end(tmp_path, monkeypatch, chunk_bytes, text):
    monkeypatch.setattr(plain_text, "CHUNK_BYTES", chunk_bytes)
    (path := tmp_path / "given.csv").write_text(text, "latin-1")
    with pytest.raises(RepbenchError, match="is not text in the encoding utf-8"):
        plain_text.readable(path, tmp_path / "spare.csv")
    assert plain_text.readable(path, tmp_path / "spare.csv", encoding="latin-1").path.read_bytes() == text.encode()


@pytest.mark.parametrize("chunk_bytes", range(9, 14))
@pytest.mark.parametrize(("field", "expected"), [(b'"a""b"', True), (b'"a\n\n\n\n\n\n\n\n\n\n\n\n\nb"', False)])
def test_only_a_file_with_a_row_per_line_is_shared_among_threads(tmp_path, monkeypatch, chunk_bytes, field, expected):
    monkeypatch.setattr(plain_text, "CHUNK_BYTES", chunk_bytes)
    (tmp_path / "given.csv").write_bytes(b"a,b\n1," + field + b"\n2,c\n")
    assert plain_text.readable(tmp_path / "given.csv", tmp_path / "spare.csv").has_a_row_per_line == expected


@pytest.mark.parametrize("text", ["a\n" + "2,b\n" * 500 + "c", ",\n,\n" * 50 + "c", "1,\n" * 99 + "1,"], ids=range(3))
def test_a_large_csv_whose_fields_hold_lines_that_look_like_rows(tmp_path, text):
    row = f'1,"{text}"\n'
    rows = 20_000_000 // len(row)
    (tmp_path / "given.csv").write_text("id,text\n" + row * rows)
    table = pl.DataFrame(read_small_table(tmp_path / "given.csv", tmp_path, {"id": "id", "text": "text"}))
    assert table.group_by("id", "text").len().rows() == [(1, text, rows)]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("rows", ['2,"open\n', '2,5" tall\n3,"open\n', '2,"closed" "\n'])
def test_a_quote_left_open_is_an_error_and_not_a_shorter_table(tmp_path, rows, encoding):
    (tmp_path / "given.csv").write_text("id,text\n1,µ\n" + rows + "4,b\n" * 100, encoding)
    with pytest.raises(RepbenchError, match=r"given\.csv.*quote is left open"):
        read_small_table(tmp_path / "given.csv", tmp_path, {"id": "id", "text": "text"}, encoding)


@pytest.mark.parametrize("title", ['"Two\nlines"\n', '"Open\n', '5" tall\n'])
def test_a_quote_in_a_title_costs_no_row(tmp_path, title):
    (tmp_path / "given.csv").write_text(title + 'id,text\n1,"a"\n2,5" tall\n')
    table = read_small_table(tmp_path / "given.csv", tmp_path, {"id": "id", "text": "text"})
    assert table.to_pydict() == {"id": [1, 2], "text": ["a", '5" tall']}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text('a" \n,', max_size=4), min_size=3, max_size=3))
def test_no_quoting_makes_a_row_vanish(tmp_path_factory, fields):
    path = tmp_path_factory.mktemp("quoting") / "given.csv"
    path.write_text("id,text\n" + "".join(f"row{number},{field}\n" for number, field in enumerate([*fields, "a"])))
    with suppress(RepbenchError):
        table = read_small_table(path, path.parent, {"id": "text", "text": "text"})
        assert str(table.to_pydict()).count("row") == 4


def test_shards_follow_the_rows_however_well_a_file_is_compressed(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"subject_id": rng.integers(1000, size=90_000), "time": "2150-01-01", "code": "LAB"})
    header, _, text = rows.write_csv().encode().partition(b"\n")
    rows.write_csv(tmp_path / "plain.csv")
    rows.write_parquet(tmp_path / "small.parquet")
    (tmp_path / "two members.csv.gz").write_bytes(gzip.compress(header + b"\n") + gzip.compress(text))
    assert list(map(estimated_rows, tmp_path.iterdir())) == pytest.approx([90_000] * 3, rel=0.05)
    monkeypatch.setattr(locate, "ROWS_PER_SHARD", 50_000)
    assert locate.locate(tmp_path).shard_count(0) == 6


@pytest.mark.parametrize("rows", [500, 9000], ids=["less than some patients", "many patients"])
def test_the_size_of_blocks_changes_no_event_and_no_timeline(simulated, simulated_meds, monkeypatch, rows):
    tokenizer = simulated.fit()
    monkeypatch.setattr(apply, "EVENTS_PER_BLOCK", 10**9)
    whole = simulated.tokenized(tokenizer, context=64)
    monkeypatch.setattr(layout, "ROWS_PER_BLOCK", rows)
    monkeypatch.setattr(apply, "EVENTS_PER_BLOCK", 300)
    assert len(list(layout.patient_blocks(simulated_meds, 0, simulated.codes["code"]))) > 3
    again = prepare(simulated_meds)
    assert again.fates == simulated.fates
    for events, expected in zip(again.shards, simulated.shards, strict=True):
        with_patients = expected.join(simulated.cohort.admissions.select(KEY), on="admission_id")
        assert events.equals(with_patients.sort("subject_id", *expected.columns).drop("subject_id"))
    for (table, counts), (expected, expected_counts) in zip(again.tokenized(tokenizer, context=64), whole, strict=True):
        assert counts == expected_counts
        assert pl.DataFrame(table).equals(pl.DataFrame(expected))


def test_events_written_by_the_block_are_those_made_in_memory(simulated, simulated_meds, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "ROWS_PER_BLOCK", 5000)
    joining = Joining(simulated_meds, simulated.cohort.stays, simulated.cohort.admissions, simulated.codes, True)
    fates = Counter()
    for shard, expected in enumerate(simulated.shards):
        fates.update(dict(joining.write(shard, tmp_path / "events", "synthetic").select("fate", "events").rows()))
        assert pq.read_metadata(tmp_path / "events").num_row_groups > 3
        assert_frame_equal(read_frame(tmp_path / "events", "events"), expected, check_exact=True)
    assert fates == simulated.fates


def test_a_shard_without_patients_is_written_with_its_columns(tmp_path):
    folder = write_meds(tmp_path / "meds", rows_of(stay(1, event(1, "LAB//1//u", 2.0))), shards=2)
    data = prepare(folder)
    joining = Joining(folder, data.cohort.stays, data.cohort.admissions, data.codes, True)
    path = tmp_path / "a=1" / "[events].parquet"
    assert joining.write([len(events) for events in data.shards].index(0), path, "handmade").is_empty()
    assert_frame_equal(read_frame(path, "events"), EVENT_SCHEMA.to_frame())


def test_the_names_that_spare_an_import_are_those_of_the_meds_package():
    assert (meds.train_split, meds.tuning_split, meds.held_out_split) == layout.SPLITS
    assert (meds.data_subdirectory, meds.dataset_metadata_filepath) == (layout.DATA_FOLDER, layout.DESCRIPTION_FILE)
    assert (meds.code_metadata_filepath, meds.subject_splits_filepath) == (layout.CODES_FILE, layout.SPLITS_FILE)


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


@pytest.mark.parametrize("rows", [0, 1, 9000])
def test_states_come_back_whole_in_batches(tmp_path, rows):
    states = np.random.default_rng(0).random((rows, 3), np.float32)
    hidden = pl.DataFrame({"admission_id": np.arange(rows), "state": states})
    write_frame(hidden, tmp_path / "hidden.parquet", "hidden", "synthetic")
    found = read_hidden(tmp_path / "hidden.parquet")
    assert (found.schema, found.rows()) == (hidden.schema, hidden.rows())
