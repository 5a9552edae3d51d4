"""Zones, midnights and delays: no event is known earlier than it was."""

import shutil
from datetime import datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers.hospitals import (
    SECOND,
    at,
    event,
    ingest,
    personal,
    plan,
    read_meds,
    rows_of,
    stay,
    write_meds,
    write_site,
)
from helpers.raw_mimic import read_raw, write_raw
from repbench.errors import RepbenchError
from repbench.sources.clock import Clock, to_utc
from repbench.sources.label_files import read_labels
from repbench.sources.layout import read_date_codes, read_description

DATED = "among those kept: stamped at midnight, so dated at the end of that day"
DELAYED = "among those kept: delayed, as the site asks"
NEW_YORK = "America/New_York"
POTASSIUM, REPORT, PULSE = "LAB//50971//mEq/L", "LAB//59999//x", "VITAL//220045//bpm"


def read(tmp_path, *shards, site="mimic_iv", **config):
    """A shard is a frame, or the rows of a CSV."""
    (folder := tmp_path / "in" / "data").mkdir(parents=True, exist_ok=True)
    for number, shard in enumerate(shards):
        if isinstance(shard, str):
            (folder / f"{number}.csv").write_text(f"subject_id,hadm_id,time,code\n{shard}\n")
        else:
            pq.write_table(pa.table(shard), folder / f"{number}.parquet")
    return ingest(tmp_path / "meds", data=str(folder.parent), site=str(site), **config)


def times(tmp_path, pattern, column="time"):
    return read_meds(tmp_path / "meds").filter(pl.col("code").str.starts_with(pattern))[column].to_list()


def moved(folder):
    return {row["reason"]: row["events"] for row in read_description(folder)["event_counts"] if row["reason"] != "kept"}


@pytest.fixture(autouse=True)
def everyone_trains(monkeypatch):
    monkeypatch.setattr("repbench.sources.writer.hashed_splits", lambda ids, seed: ["train"] * len(ids))


@pytest.mark.parametrize(
    ("local", "latest", "earliest"),
    [
        ("2020-01-15 12:00", "2020-01-15 17:00", "2020-01-15 17:00"),
        ("2150-07-01 12:00", "2150-07-01 16:00", "2150-07-01 16:00"),
        ("2020-11-01 01:30", "2020-11-01 06:30", "2020-11-01 05:30"),
        ("2020-11-01 02:30", "2020-11-01 07:30", "2020-11-01 07:30"),
        ("2020-03-08 02:30", "2020-03-08 07:30", "2020-03-08 06:30"),
        ("2020-03-08 03:30", "2020-03-08 07:30", "2020-03-08 07:30"),
    ],
    ids=["winter", "a de-identified summer", "repeated", "after the repeat", "skipped", "after the skip"],
)
def test_daylight_saving(local, latest, earliest):
    given = pl.Series([None, datetime.fromisoformat(local)])
    assert to_utc(given, NEW_YORK).to_list() == [None, datetime.fromisoformat(latest)]
    assert to_utc(given, NEW_YORK, earliest=True).to_list() == [None, datetime.fromisoformat(earliest)]


ZONED_STAY = "1,1,2150-01-01 08:00-05:00,HOSPITAL_ADMISSION//A//B\n1,1,2150-01-05 08:00-05:00,HOSPITAL_DISCHARGE//HOME"


@pytest.mark.parametrize(
    ("shards", "expected"),
    [
        ([f"{ZONED_STAY}\n1,1,2150-01-02 09:00:00,{PULSE}"], datetime(2150, 1, 2, 14)),
        ([ZONED_STAY, f"1,1,2150-01-02 09:00:00,{PULSE}"], datetime(2150, 1, 2, 14)),
        ([ZONED_STAY, rows_of(stay(1, event(33, PULSE)))[1]], datetime(2150, 1, 2, 14)),
        ([ZONED_STAY, f"1,1,2150-01-02,{PULSE}"], datetime(2150, 1, 3, 4, 59, 59)),
    ],
    ids=["rows", "shards", "parquet", "a date"],
)
def test_times_with_and_without_a_zone_are_refused_until_it_is_named(tmp_path, shards, expected):
    with pytest.raises(RepbenchError, match=r"0\.csv \(column time\) have a time zone.*have none.*Set time_zone"):
        read(tmp_path, *shards)
    read(tmp_path, *shards, time_zone=NEW_YORK)
    assert (times(tmp_path, "HOSPITAL_ADM"), times(tmp_path, PULSE)) == ([datetime(2150, 1, 1, 13)], [expected])
    assert read_description(tmp_path / "meds")["time_zone"] == NEW_YORK


@pytest.mark.parametrize("zone", [None, NEW_YORK, "-05:00"], ids=["text", "parquet", "parquet with an offset"])
def test_a_midnight_outside_utc_may_be_a_date_and_is_refused_until_the_zone_is_named(tmp_path, zone):
    def shard(hour):
        if not zone:
            return f"{ZONED_STAY}\n1,1,2150-01-02 {hour:02}:00:00-05:00,{REPORT}"
        rows = rows_of(stay(1, event(29 + hour, REPORT), start=13)).drop("onset_time").to_arrow()
        return rows.set_column(1, "time", rows["time"].cast(pa.timestamp("us", zone)))

    read(tmp_path, shard(1))
    assert times(tmp_path, REPORT) == [at(30)]
    with pytest.raises(RepbenchError, match=r"\(column time\) has times at midnight in a zone other .* Set time_zone"):
        read(tmp_path, shard(0))
    read(tmp_path, time_zone=NEW_YORK)
    assert times(tmp_path, REPORT) == [at(53 - SECOND)]


def test_a_prediction_time_at_midnight_is_no_date(tmp_path):
    (tmp_path / "labels.csv").write_text("subject_id,prediction_time,boolean_value\n1,2150-01-02 00:00-05:00,1\n")
    assert read_labels([tmp_path / "labels.csv"], "boolean_value", tmp_path, Clock())["time"].to_list() == [at(29)]


def test_two_columns_of_one_file_must_agree_too(tmp_path):
    rows = rows_of(stay(1, event(3, PULSE, began=2)))
    with pytest.raises(RepbenchError, match=r"\(column onset_time\) have a time zone.*\(column time\) have none"):
        read(tmp_path, rows.with_columns(pl.col("onset_time").dt.replace_time_zone("UTC")))


def test_a_zone_must_be_known_and_named_once(tmp_path):
    with pytest.raises(RepbenchError, match="time_zone: Eastern is not a time zone"):
        plan(time_zone="Eastern")
    site = str(write_site(tmp_path / "site.yaml", time_zone="Asia/Tokyo"))
    with pytest.raises(RepbenchError, match="time_zone is UTC in the config and Asia/Tokyo in the site"):
        plan(time_zone="UTC", site=site)


def test_raw_tables_in_a_zone_end_the_day_of_death_there(tmp_path):
    events = read_raw(write_raw(tmp_path / "raw"), tmp_path / "meds", time_zone=NEW_YORK)
    assert events.filter(code="MEDS_DEATH")["time"].to_list() == [at(72 + 12.5), datetime(2170, 5, 7, 3, 59, 59)]


def test_labels_share_the_clock_of_the_events_and_outputs_return_to_it(tmp_path):
    def label_times():
        clock = Clock.from_description(read_description(tmp_path / "meds"))
        return read_labels([tmp_path / "labels.csv"], "boolean_value", tmp_path, clock)["time"].to_list()

    (tmp_path / "labels.csv").write_text("subject_id,prediction_time,boolean_value\n1,2150-01-02 08:00:00 -05:00,1\n")
    read(tmp_path, rows_of(stay(1, start=8)))
    with pytest.raises(RepbenchError, match=r"labels\.csv .* have a time zone, and times in the data in have none"):
        label_times()
    admitted = read(tmp_path, time_zone=NEW_YORK).cohort.admissions["admitted"]
    assert (admitted.item(), label_times()) == (at(13), [at(37)])
    assert Clock.from_description(read_description(tmp_path / "meds")).as_given(admitted).item() == at(8)


def test_outputs_stay_in_utc_where_the_data_had_zones(tmp_path):
    admitted = read(tmp_path, ZONED_STAY, time_zone=NEW_YORK).cohort.admissions["admitted"]
    assert Clock.from_description(read_description(tmp_path / "meds")).as_given(admitted).item() == at(13)


@pytest.mark.parametrize(("zone", "offset"), [(None, 0), (NEW_YORK, 5)])
def test_a_code_that_is_always_at_midnight_is_dated_and_so_is_any_death(tmp_path, zone, offset):
    first = stay(1, event(24, REPORT, began=24), event(24, POTASSIUM, 4), start=8)
    second = stay(2, event(48, REPORT, began=9), event(25, POTASSIUM, 4), start=8)
    people = personal(1, -240, "MEDS_BIRTH") + personal(1, 96, "MEDS_DEATH") + personal(2, 99, "MEDS_DEATH")
    read(tmp_path, rows_of(first, people), rows_of(second), time_zone=zone)
    expected = {REPORT: [48 - SECOND, 72 - SECOND], POTASSIUM: [24, 25], "MEDS_BIRTH": [-240]}
    for code, hours in (expected | {"MEDS_DEATH": [120 - SECOND, 99]}).items():
        assert times(tmp_path, code) == [at(each + offset) for each in hours]
    assert times(tmp_path, REPORT, "onset_time") == [at(48 - SECOND + offset), at(9 + offset)]
    assert moved(tmp_path / "meds") == {DATED: 3}


def test_a_day_whose_midnight_is_skipped_is_still_a_date(tmp_path):
    rows = rows_of(stay(1, start=8), personal(1, 0, REPORT)).with_columns(
        time=pl.when(code=REPORT).then(datetime(2018, 11, 4)).otherwise("time")
    )
    read(tmp_path, rows, time_zone="America/Sao_Paulo")
    assert times(tmp_path, REPORT) == [datetime(2018, 11, 5, 1, 59, 59)]


@pytest.mark.parametrize(
    ("starts", "ends", "admitted", "discharged", "icu"),
    [
        ((0, 8), (96, 100), [0, 8], [96, 100], 24 - SECOND),
        ((0, 0), (96, 100), [0, 0], [96, 100], 0),
        ((0, 0), (96, 96), [24 - SECOND] * 2, [120 - SECOND] * 2, 24 - SECOND),
    ],
    ids=["by chance", "counted from admission", "dates"],
)
def test_the_codes_of_a_role_are_judged_together(tmp_path, starts, ends, admitted, discharged, icu):
    rare = rows_of(stay(1, event(0, "ICU_ADMISSION//MICU"), start=starts[0], end=ends[0], to="HOSPICE"))
    rare = rare.with_columns(pl.col("code").str.replace("URGENT", "RARE"))
    read(tmp_path, rare, rows_of(stay(2, start=starts[1], end=ends[1])))
    for code, hours in {"HOSPITAL_ADM": admitted, "HOSPITAL_DIS": discharged, "ICU": [icu]}.items():
        assert times(tmp_path, code) == list(map(at, hours))


def test_rows_that_are_added_directly_keep_their_midnights(tmp_path):
    write_meds(tmp_path / "meds", rows_of(stay(1, event(24, REPORT), start=8)))
    assert times(tmp_path, REPORT) == [at(24)]


def delayed(tmp_path, **config):
    site = write_site(tmp_path / "site.yaml", coding={"delay_hours": {"lab": 2.5}})
    rows = stay(1, event(23, POTASSIUM, 4), event(30, POTASSIUM, 5, began=29), event(24, REPORT), event(23, PULSE))
    read(tmp_path, rows_of(rows), site=site, **config)
    return site


def test_a_familys_delay_moves_its_times_and_keeps_when_they_began(tmp_path):
    delayed(tmp_path)
    assert times(tmp_path, "LAB") == [at(25.5), at(32.5), at(50.5 - SECOND)]
    assert times(tmp_path, "LAB", "onset_time") == [at(23), at(29), at(48 - SECOND)]
    assert (times(tmp_path, PULSE), moved(tmp_path / "meds")) == ([at(23)], {DATED: 1, DELAYED: 3})
    with pytest.raises(RepbenchError, match=r"delay_hours: 'labs' is not a family\. Did you mean lab"):
        plan(site=str(write_site(tmp_path / "slip.yaml", coding={"delay_hours": {"labs": 1}})))


@pytest.mark.parametrize("zone_again", [NEW_YORK, None])
def test_a_copy_of_our_own_dataset_is_neither_shifted_nor_delayed_again(tmp_path, zone_again):
    site, source = str(delayed(tmp_path, time_zone=NEW_YORK)), shutil.copytree(tmp_path / "meds", tmp_path / "copy")
    (source / "metadata" / "subject_splits.parquet").unlink()
    ingest(tmp_path / "again", data=str(source), site=site, time_zone=zone_again)
    assert read_meds(tmp_path / "again").equals(read_meds(source))
    assert read_date_codes(tmp_path / "again") == read_date_codes(source) >= {REPORT}
    described = read_description(tmp_path / "again")
    assert [described[key] for key in ("time_zone", "time_forms", "is_retimed")] == [NEW_YORK, ["local"], True]
    with pytest.raises(RepbenchError, match="was written with time_zone America/New_York"):
        ingest(tmp_path / "other", data=str(source), site=site, time_zone="UTC")
