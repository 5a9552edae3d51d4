"""Rows become events with the codes and the counts that they would get one by one."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.hospitals import event, ingest, rows_of, stay, write_site
from helpers.raw_mimic import TABLES, read_raw, write_raw
from repbench.config.site import Columns
from repbench.sources.event_rules import Code, EventRule, bound_in
from repbench.sources.exclusions import RowCounts
from repbench.sources.layout import read_description
from repbench.sources.meds.rules import event_code

PARTS = st.tuples(*map(st.sampled_from, ([None, 0, -1, 2**62], [None, "", "a", "a text too long to inline"], "xy")))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(PARTS, max_size=30))
def test_a_code_spelled_once_is_the_code_of_each_row(parts):
    rows = pl.DataFrame(parts, {"item": pl.Int64, "unit": pl.String, "side": pl.String}, orient="row")
    texts = [pl.col(name).cast(pl.String).fill_null("None") for name in rows.columns]
    codes, indices = Code(pl.concat_str(texts, separator="/")).encode(rows)
    assert codes.gather(indices).to_list() == ["/".join(map(str, row)) for row in parts]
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
    codes, indices = event_code(Columns(unit="Unit")).encode(rows)
    assert codes.gather(indices).to_list() == rows["expected"].to_list()


def test_each_row_is_counted_once_under_the_first_reason_that_it_meets():
    rows = pl.DataFrame({"subject_id": [None, *range(8)], "x": [1, 1, 2, 3, 4, 5, None, 9, 6]})
    x, counts = pl.col("x"), RowCounts()
    rule = EventRule(
        Code(pl.lit("A")),
        where=x.ne_missing(9),
        left_out={"one": x == 1, "small": x < 3, "never": x < 0},
        amended={"three": x == 3, "odd": x % 2 == 1, "unknown": x.is_null()},
    )
    assert rule.kept_rows(rows, counts, "table")["x"].to_list() == [3, 4, 5, None, 6]
    once = dict.fromkeys(("left out: no subject_id", "one", "small", "three", "odd", "unknown"), 1)
    assert {count.reason: count.rows for count in counts.nonzero()} == once | {"kept": 2}


@pytest.mark.parametrize(
    ("text", "bound"),
    [
        ("<0.01", 0.01),
        (" < .5", 0.5),
        (">=1.035", 1.035),
        ("≥ 60 mL/min", 60),
        (">182*.", 182),
        ("<5.  Values <5 are negative.", 5),
        ("less than or equal to 2", 2),
        ("GREATER THAN 500, VERIFIED", 500),
        (">70,000", 70_000),
        ("<0,010", 0.01),
        ("<-30", -30),
        (">1E5", 100_000),
        ("<1:40", None),
        ("<10-20", None),
        ("<1.2.3", None),
        ("Less than body requirements", None),
        ("Hemolysed, >10", None),
        ("4.5", None),
        (None, None),
    ],
)
def test_the_bound_that_opens_a_text(text, bound):
    assert pl.DataFrame({"text": [text]}, {"text": pl.String}).select(bound_in(pl.col("text"))).item() == bound


def test_in_raw_tables_the_number_comes_first_then_the_value_then_the_comments(tmp_path):
    raw = write_raw(tmp_path / "raw")
    header = TABLES["hosp/labevents"].partition("\n")[0] + ",value"
    cells = [("5", ">9", ">8"), ("", ">9", ">8"), ("", ">9", "___"), ("", "Clotted", "")]
    rows = [
        f"1,11,{n},2150-01-01 09:00:00,,{number},u,,,{comment},{value}"
        for n, (number, comment, value) in enumerate(cells)
    ]
    (raw / "hosp/labevents.csv").write_text("\n".join([header, *rows]))
    labs = read_raw(raw, tmp_path / "meds").filter(pl.col("code").str.starts_with("LAB")).sort("code")
    assert labs["numeric_value"].to_list() == [5, 8, 9, None]


def test_in_meds_a_bound_makes_a_label_in_its_own_unit_and_is_counted(tmp_path):
    texts = {1: "<2.5", 2: ">30", 3: "clotted"}
    rows = rows_of(*(stay(n, event(30, "LAB//50931//mg/dL")) for n in texts))
    is_lab = pl.col("code").str.starts_with("LAB")
    rows = rows.with_columns(
        text_value=pl.when(is_lab).then(pl.col("subject_id").replace_strict(texts)), unit=pl.lit("mmol/L")
    )
    (tmp_path / "given").mkdir()
    rows.write_parquet(tmp_path / "given" / "0.parquet")
    site = write_site(tmp_path / "site.yaml", columns={"unit": "unit"})
    data = ingest(tmp_path / "meds", data=str(tmp_path / "given"), site=str(site))
    assert data.labels("hypoglycemia") == {1: 1, 2: 0}
    counts = {row["reason"]: row["events"] for row in read_description(tmp_path / "meds")["event_counts"]}
    assert counts["kept: its value is a bound, given as text"] == 2
