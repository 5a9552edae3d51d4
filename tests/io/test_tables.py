"""A CSV gives every one of its rows with the right types, or an error that quotes none."""

import csv
import gzip
import io
import re
from datetime import datetime
from itertools import product

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repbench.errors import RepbenchError
from repbench.io.tables import read_small_table

COLUMNS = {"name": "text", "id": "key", "time": "time", "value": "number", "flag": "flag"}
TABLE = (
    "name,id,unread,time,value,flag\n"
    'a,1,x,2180-07-23 14:30:00,1.5,1\n"µ, ""b""",-2,"",,,\n,1,"y,z",2180-07-23 14:30:00,"2e3",false\n'
).encode()


@pytest.mark.parametrize(
    "save",
    [bytes, gzip.compress, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), lambda text: text[:-1]],
    ids=["as it is", "gzipped", "from a spreadsheet", "without the last line end"],
)
def test_each_kind_of_column_is_converted(tmp_path, save):
    (tmp_path / "given.csv").write_bytes(save(TABLE))
    time = datetime(2180, 7, 23, 14, 30)
    assert pl.DataFrame(read_small_table(tmp_path / "given.csv", tmp_path, COLUMNS)).rows() == [
        ("a", 1, time, 1.5, True),
        ('µ, "b"', -2, None, None, None),
        (None, 1, time, 2000, False),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"a,1,x,2180-07-23 14:30:60,1,1", "column time"),
        (b"a,1,x,2180-02-30 14:30:00,1,1", "column time"),
        (b"a,1,x,80-07-23 14:30:00,1,1", "column time"),
        (b"a,1.5,x,,1,1", "column id"),
        (b"a,1,x,,1e60,1", "column value"),
        (b"a,1,x,,1,maybe", "column flag"),
        (b"a,1,x,,1\na,1,x,,1,1,", "line 5"),
    ],
)
def test_what_a_lenient_parser_would_misread_is_an_error(tmp_path, row, cause):
    (tmp_path / "given.csv").write_bytes(TABLE + row + b"\n")
    with pytest.raises(RepbenchError, match=cause):
        read_small_table(tmp_path / "given.csv", tmp_path, COLUMNS)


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


FIELDS = st.lists(st.text('a" \n,', max_size=4), min_size=3, max_size=3)


def read_rows(folder, text):
    (folder / "given.csv").write_text("id,text\n" + text)
    return pl.DataFrame(read_small_table(folder / "given.csv", folder, {"id": "text", "text": "text"})).rows()


@settings(max_examples=40)
@given(FIELDS)
def test_fields_that_python_quoted_come_back_row_for_row(tmp_path_factory, fields):
    rows, text = [(f"row{number}", f"<{field}>") for number, field in enumerate(fields)], io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    # A line of spaces counts as blank, even inside a field.
    expected = [(name, re.sub(r"\n +(?=\n)", "\n", field)) for name, field in rows]
    assert read_rows(tmp_path_factory.mktemp("quoted"), text.getvalue()) == expected


def test_no_quoting_makes_a_row_vanish(tmp_path):
    """Two fields are written without escaping. The file is refused for that, or else holds all three rows."""
    fields, outcomes = ["a", '"', 'a"', '"a"', '"a', ' "', '""', '"\n', '"a"a'], {}
    for first, second in product(fields, repeat=2):
        try:
            rows = read_rows(tmp_path, f"row0,{first}\nrow1,{second}\nrow2,a\n")
        except RepbenchError as error:
            assert "quote is left open" in str(error)
            outcomes[first, second] = "refused"
        else:
            # A quote that opens in one row and closes in the next makes that row part of a field.
            assert re.findall(r"row\d", str(rows)) == ["row0", "row1", "row2"]
            outcomes[first, second] = len(rows)
    assert {outcomes[pair] for pair in product(["a", 'a"', '"a"', '""'], repeat=2)} == {3}
    assert (outcomes['"a', 'a"'], outcomes['"a', "a"], outcomes["a", '"a']) == (2, "refused", "refused")
