"""A result given as a bound takes the bound as its value, in raw tables and in MEDS."""

import polars as pl
import pytest

from helpers.hospitals import event, ingest, rows_of, stay, write_site
from helpers.raw_mimic import TABLES, read_raw, write_raw
from repbench.sources.bounds import bound_in
from repbench.sources.layout import read_description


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
    assert pl.DataFrame({"text": [text]}, {"text": pl.String}).select(bound_in("text")).item() == bound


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
    counts = {row["fate"]: row["events"] for row in read_description(tmp_path / "meds")["event_counts"]}
    assert counts["kept: its value is a bound, given as text"] == 2
