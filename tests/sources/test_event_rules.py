"""Rows become events with the codes and the fates that they would get one by one."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.hospitals import read_meds
from repbench.config.site import Columns
from repbench.io import plain_csv
from repbench.sources import layout
from repbench.sources.event_rules import Code, EventRule
from repbench.sources.meds.events import add_meds, code_with_unit
from repbench.sources.writer import writing_meds

PARTS = st.tuples(*map(st.sampled_from, ([None, 0, -1, 2**62], [None, "", "a", "a text too long to inline"], "xy")))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(PARTS, max_size=30))
def test_a_code_spelled_once_is_the_code_of_each_row(parts):
    rows = pl.DataFrame(parts, {"item": pl.Int64, "unit": pl.String, "side": pl.String}, orient="row")
    texts = [pl.col(name).cast(pl.String).fill_null("None") for name in rows.columns]
    codes, places = Code(pl.concat_str(texts, separator="/")).of(rows)
    assert codes.gather(places).to_list() == ["/".join(map(str, row)) for row in parts]
    assert len(codes) == len(set(parts))


def test_a_unit_joins_the_code_only_beside_a_value():
    cases = [
        ("LAB//K", "mg", 1.0, "LAB//K//mg"),
        ("LAB//K", "mg", None, "LAB//K"),
        ("LAB//K", None, 1.0, "LAB//K"),
        ("LAB//K//mg", "mg", 1.0, "LAB//K//mg"),
        ("LAB//mg", "mg", 1.0, "LAB//mg//mg"),
        ("K", "mg", 1.0, "K//in//mg"),
    ]
    rows = pl.DataFrame(cases, ["code", "unit", "numeric_value", "expected"], orient="row")
    codes, places = code_with_unit("Unit").of(rows)
    assert codes.gather(places).to_list() == rows["expected"].to_list()


def test_each_event_meets_one_fate_and_the_first():
    rows = pl.DataFrame({"subject_id": [None, *range(7)], "x": [1, 1, 2, 3, 4, 5, None, 9]})
    x = pl.col("x")
    rule = EventRule(
        Code(pl.lit("A")),
        where=x.ne_missing(9),
        left_out={"one": x == 1, "small": x < 3, "never": x < 0},
        amended={"three": x == 3, "odd": x % 2 == 1, "unknown": x.is_null()},
    )
    kept, fates = rule.kept_rows(rows)
    assert kept["x"].to_list() == [3, 4, 5, None]
    left_out, amended = ("no subject_id", "one", "small"), ("three", "odd", "unknown")
    assert fates == {"kept": 1} | {f"left out: {why}": 1 for why in left_out} | {f"kept: {why}": 1 for why in amended}


@pytest.mark.parametrize("title", ["", "Export\n"], ids=["quick reader", "careful reader"])
def test_a_column_gives_one_event_however_many_blocks_repeat_it(tmp_path, monkeypatch, title):
    monkeypatch.setattr(plain_csv, "BLOCK_BYTES", 30)
    (tmp_path / "given").mkdir()
    rows = "1,,A,WHITE\n+2,,A,ASIAN\n" * 10 + "3,,A,NA\n"
    (tmp_path / "given" / "0.csv").write_text(f"{title}subject_id,time,code,Race\n{rows}")
    with writing_meds(tmp_path / "meds", "given", shards=2, split_seed=0) as writer:
        add_meds(writer, tmp_path / "given", Columns(as_events={"Race": "RACE"}))
    made = read_meds(tmp_path / "meds").filter(pl.col("code") != "A")
    assert made.select("subject_id", "code").rows() == [(1, "RACE//WHITE"), (2, "RACE//ASIAN")]
    fates = {row["fate"]: row["events"] for row in layout.read_description(tmp_path / "meds")["event_counts"]}
    assert fates == {"kept": 21, "kept: made from a column": 2}
