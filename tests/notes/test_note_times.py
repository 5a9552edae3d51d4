"""The times and the text of notes, as their files give them."""

import polars as pl
import pytest

from helpers.hospitals import SECOND, at, rows_of, stay, write_meds
from helpers.mimic_iii import mimic_iii
from helpers.notes import prepare
from repbench.errors import RepbenchError
from repbench.sources.clock import Clock
from repbench.sources.layout import read_description
from repbench.sources.notes.tables import note_batches
from repbench.sources.reading import SourceReading

NEW_YORK = "America/New_York"
NOTEEVENTS = "subject_id,hadm_id,chartdate,charttime,storetime,category,iserror,text\n"


def notes_of(tmp_path, text, zone=None, saved_in="utf-8", encoding="utf-8"):
    (tmp_path / "notes.csv").write_text(text, saved_in)
    return pl.concat(note_batches("table", {"notes": tmp_path / "notes.csv"}, tmp_path, Clock(zone), encoding))


def test_notes_from_excel_name_their_encoding_and_read_right_with_it(tmp_path):
    said = "Hodgkin\N{RIGHT SINGLE QUOTATION MARK}s, 5 µg"
    text = f'subject_id,text\n1,"{said}"\n'
    with pytest.raises(RepbenchError, match=r"notes\.csv is not text in the encoding utf-8"):
        notes_of(tmp_path, text, saved_in="cp1252")
    assert notes_of(tmp_path, text, saved_in="cp1252", encoding="cp1252")["text"].to_list() == [said]


def test_a_table_may_use_mimics_names_for_its_times(tmp_path):
    text = "patient_id,chartdate,charttime,text\n1,2150-01-01,2150-01-01 10:00:00,a\n1,2150-01-02,,b\n"
    assert notes_of(tmp_path, text)["time"].to_list() == [at(10), at(48 - SECOND)]


@pytest.mark.parametrize(("zone", "offset"), [(None, 0), (NEW_YORK, 5)])
def test_midnight_is_a_date_in_a_category_and_column_that_has_no_other_time(tmp_path, zone, offset):
    rows = [("ECG", 0, 3), ("ECG", 24, 24), ("Nursing", 0, 24), ("Nursing", 9, 48)]
    text = "".join(f"1,{category},{at(time)},{at(stored)},a\n" for category, time, stored in rows)
    notes = notes_of(tmp_path, "subject_id,category,time,storetime,text\n" + text, zone)
    expected = [(24 - SECOND, 3), (48 - SECOND, 24), (0, 48 - SECOND), (9, 72 - SECOND)]
    assert notes.select("time", "stored").rows() == [(at(one + offset), at(other + offset)) for one, other in expected]


def test_notes_with_zones_beside_admissions_without_are_refused_until_the_zone_is_named(tmp_path):
    folder = mimic_iii(tmp_path / "in")
    # Admitted at 08:00 in New York, and discharged at noon two days later.
    times = {"early": "02 12:59Z", "late": "02 13:01Z", "last evening": "04 04:59Z", "next day": "04 05:01Z"}
    rows = "".join(f"1,10,,2150-01-{time},,Nursing,,{text}\n" for text, time in times.items())
    (folder / "NOTEEVENTS.csv").write_text(NOTEEVENTS + rows)
    with pytest.raises(RepbenchError, match=r"NOTEEVENTS\.csv .* have a time zone.*ADMISSIONS\.csv .* have none"):
        prepare(folder, tmp_path / "a", "death")
    reading = SourceReading(time_zone=NEW_YORK)
    assert prepare(folder, tmp_path / "b", "death", reading=reading).read() == {1: ["early"]}
    assert prepare(folder, tmp_path / "c", "phenotypes", reading=reading).read() == {1: list(times)[:3]}


def test_a_date_of_death_begins_at_local_midnight(tmp_path):
    folder = mimic_iii(tmp_path / "in")
    admissions = (folder / "ADMISSIONS.csv").read_text().replace("2150-01-03 10:00:00", "2150-01-03 00:00:00")
    (folder / "ADMISSIONS.csv").write_text(admissions)
    rows = "1,10,,2150-01-02 23:00:00,,Nursing,,eve\n1,10,,2150-01-03 01:00:00,,Nursing,,that day\n"
    (folder / "NOTEEVENTS.csv").write_text(NOTEEVENTS + rows)
    # At hour 42, which falls on that day, the patient may still be alive.
    prepared = prepare(folder, tmp_path, "death", cut_hours=42, reading=SourceReading(time_zone=NEW_YORK))
    assert prepared.read() == {1: ["eve"]}


def test_notes_with_zones_beside_events_without_are_refused(tmp_path):
    clock = Clock.from_description(read_description(write_meds(tmp_path / "meds", rows_of(stay(1)))))
    (tmp_path / "notes.csv").write_text("subject_id,time,text\n1,2150-01-01T02:00:00+02:00,Early\n")
    with pytest.raises(RepbenchError, match=r"notes\.csv .* have a time zone, and times in the data handmade have"):
        list(note_batches("table", {"notes": tmp_path / "notes.csv"}, tmp_path, clock))


def test_one_table_of_notes_under_both_names_is_refused(tmp_path):
    text = "subject_id,hadm_id,charttime,storetime,text\n1,10,2150-01-01 09:00:00,,a\n"
    files = {role: tmp_path / f"{role}.csv" for role in ("discharge", "radiology")}
    for path in files.values():
        path.write_text(text)
    with pytest.raises(RepbenchError, match=r"radiology\.csv is a copy of rows in .*discharge\.csv"):
        list(note_batches("mimic_iv", files, tmp_path, Clock()))
