"""Raw MIMIC-IV tables give the events worked by hand, however they were saved, or a clear error."""

import gzip
import re

import polars as pl
import pytest

from helpers.hospitals import (
    ingest,
)
from helpers.meds_folders import NOT_DECODED
from helpers.raw_mimic import EVENTS, TABLES, january, read_raw, write_raw
from helpers.text_forms import TEXT_FORMS, encoding_of
from repbench.errors import RepbenchError
from repbench.sources.layout import read_description

LABS = TABLES["hosp/labevents"]


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_csv_as_people_save_it_gives_the_events_worked_by_hand(tmp_path, form):
    raw = write_raw(tmp_path / "raw", lambda path, text: path.write_bytes(TEXT_FORMS[form](text)))
    events = read_raw(raw, tmp_path / "meds", encoding=encoding_of(form))
    assert (len(events), set(events.rows())) == (len(EVENTS), EVENTS)


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".csv.gz", lambda path, text: path.write_bytes(gzip.compress(text.encode()))),
        (".parquet", lambda path, text: pl.read_csv(text.encode(), try_parse_dates=True).write_parquet(path)),
        (".parquet", lambda path, text: pl.read_csv(text.encode(), infer_schema=False).write_parquet(path)),
    ],
)
def test_gzip_and_parquet_in_an_awkward_folder(tmp_path, suffix, save):
    folder = tmp_path / "St Mary's données [v3.1] x=1"
    assert set(read_raw(write_raw(folder / "raw", save, suffix), folder / "meds").rows()) == EVENTS


def test_a_zone_is_converted_to_utc(tmp_path):
    raw = write_raw(tmp_path / "raw")
    (raw / "hosp/labevents.csv").write_text(LABS.replace("2150-01-01 10:00:00", "2150-01-01 05:00:00-05:00"), "utf-8")
    with pytest.raises(RepbenchError, match=r"labevents\.csv \(column storetime\) have a time zone.*Set time_zone"):
        read_raw(raw, tmp_path / "meds")
    assert set(read_raw(raw, tmp_path / "meds", time_zone="UTC").rows()) == EVENTS


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("fall_back", "kept: no storetime, timed by charttime"), ("drop", "left out: no storetime")],
)
def test_what_is_dropped_or_amended_is_counted(tmp_path, setting, reason):
    events = read_raw(write_raw(tmp_path / "raw"), tmp_path / "meds", missing_storetime=setting)
    assert ("LAB//50971//UNK" in events["code"]) == (setting == "fall_back")
    counts = read_description(tmp_path / "meds")["event_counts"]
    assert [tuple(count.values()) for count in counts if count["reason"] != "kept"] == [
        ("hosp/labevents", reason, 1, 1),
        ("icu/icustays", "left out: no outtime", 1, 1),
    ]


def flipped_checksum(data):
    return data[:-6] + bytes([data[-6] ^ 1]) + data[-5:]


LONG = gzip.compress((LABS + "".join(f"2,,50912,2161-01-01 09:00:00,,{n},mg/dL,,,\n" for n in range(9000))).encode())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no table hosp/labevents"),
        (b"", "labevents.csv is empty"),
        (LONG[: len(LONG) * 3 // 4], "labevents.csv is truncated or corrupt"),
        (flipped_checksum(LONG), "labevents.csv is truncated or corrupt"),
        (LABS[:-20].encode(), r"labevents.csv, line \d+: the row does not have the header's 10 fields"),
        (LABS[: LABS.index("slightly")].encode(), "labevents.csv.*quote is left open"),
        (LABS.replace("valuenum", "result").encode(), "labevents.csv has no column valuenum"),
        (LABS.replace("comments", "valuenum").encode(), "has the column valuenum more than once"),
        (LABS.partition("\n")[2].encode(), "has no column subject_id"),
        (LABS.replace("1.25", "secret").encode(), "the column valuenum holds a value that is not a number"),
        (LABS.replace("50912", "50912.5").encode(), "the column itemid holds a value that is not a whole number"),
        (LABS.replace("2161-01-01", "01/02/61").encode(), "charttime .* Day and month are ambiguous"),
        (LABS.replace("10:00:00", "10:00:00 PM").encode(), "the column storetime"),
        (LABS.replace("2161-01-01", "2161-13-01").encode(), "the column charttime"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_is_named_without_its_rows_and_leaves_nothing(tmp_path, content, message):
    raw = write_raw(tmp_path / "raw")
    (raw / "hosp/labevents.csv").unlink()
    if content is not None:
        (raw / "hosp/labevents.csv").write_bytes(content)
    with pytest.raises(RepbenchError, match=message) as caught:
        read_raw(raw, tmp_path / "meds")
    assert not re.search("secret|2161-|2150-|Hemolysed|mg/dL", str(caught.value))
    assert [path.name for path in tmp_path.iterdir()] == ["raw"]


def test_truncated_parquet(tmp_path):
    raw = write_raw(tmp_path / "raw", lambda path, text: pl.read_csv(text.encode()).write_parquet(path), ".parquet")
    path = raw / "icu/chartevents.parquet"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(RepbenchError, match=r"chartevents\.parquet is truncated or corrupt"):
        read_raw(raw, tmp_path / "meds")


def test_a_table_without_rows_is_an_error_if_essential_and_else_a_warning(tmp_path, caplog):
    raw = write_raw(tmp_path / "raw")
    (raw / "hosp/emar.csv").write_text(TABLES["hosp/emar"].partition("\n")[0])
    assert len(read_raw(raw, tmp_path / "meds")) == len(EVENTS) - 1
    assert "emar.csv has a header and no rows" in caplog.text
    (raw / "hosp/patients.csv").write_text(TABLES["hosp/patients"].partition("\n")[0])
    with pytest.raises(RepbenchError, match=r"patients\.csv has a header and no rows"):
        read_raw(raw, tmp_path / "again")


def test_a_death_flag_is_an_event_of_its_admission_and_gives_no_time_of_death(tmp_path):
    raw = write_raw(tmp_path / "raw")
    header, row = TABLES["hosp/admissions"].replace("2150-01-04 07:30:00", "").splitlines()
    (raw / "hosp/admissions.csv").write_text(f"{header},hospital_expire_flag\n{row},1\n")
    events = read_raw(raw, tmp_path / "meds").filter(subject_id=1)
    assert events.filter(code="HOSPITAL_EXPIRE_FLAG//1").select("hadm_id", "time").rows() == [(11, january(4, 8))]
    assert events.filter(code="MEDS_DEATH")["time"].item() == january(4, 23, 59).replace(second=59)


def test_an_infinite_date_of_death_does_not_wrap_into_the_past(tmp_path):
    raw, never = write_raw(tmp_path / "raw"), 2**63 - 1
    patients = pl.read_csv(TABLES["hosp/patients"].encode()).with_columns(dod=pl.lit(never).cast(pl.Datetime))
    patients.write_parquet(raw / "hosp/patients.parquet")
    deaths = read_raw(raw, tmp_path / "meds").filter(code="MEDS_DEATH", subject_id=2)
    assert deaths["time"].to_physical().to_list() == [never]


@pytest.mark.parametrize("megabytes", [3, 40])
def test_a_row_past_the_limit_is_refused(tmp_path, megabytes):
    raw = write_raw(tmp_path / "raw")
    (raw / "hosp/labevents.csv").write_text(LABS.replace("___", "x" * megabytes * 10**6), "utf-8")
    with pytest.raises(RepbenchError, match=r"labevents\.csv has a row over the limit of 2,000,000 bytes"):
        read_raw(raw, tmp_path / "meds")


def test_a_byte_that_does_not_decode_is_found_deep_in_a_table(tmp_path):
    raw, header = write_raw(tmp_path / "raw"), TABLES["hosp/emar"].partition("\n")[0]
    rows = "1,11,2150-01-01 11:00:00,Salt,,\n" * 20_000
    (raw / "hosp/emar.csv").write_text(f"{header}\n{rows}1,11,2150-01-01 11:00:00,Café,,\n", "cp1252")
    with pytest.raises(RepbenchError, match=rf"emar\.csv {NOT_DECODED}"):
        ingest(tmp_path / "meds", data=str(raw))
