"""The 2012 PhysioNet challenge, from its files to its labels."""

import csv
import shutil
import tarfile
from collections import Counter, defaultdict
from datetime import timedelta

import polars as pl
import pytest

from helpers.challenge import record, write_challenge
from helpers.hospitals import ingest, plan, prepare, read_meds, site, spelled
from repbench.errors import RepbenchError
from repbench.onboarding.inspection import inspect
from repbench.sources.layout import read_description
from repbench.sources.physionet2012.events import ADMITTED
from repbench.sources.registry import SOURCES, add_source
from repbench.sources.writer import writing_meds

SETS = {
    "a": [record(1, "01:00,HR,80", "30:00,HR,135"), record(2, "02:00,K,4.1", died=1)],
    "b": [record(3, "48:00,Urine,1.1e+03")],
    "c": [record(4, "00:07,Creatinine,0.9", "00:07,FiO2,0.5", "00:07,NISysABP,120")],
}
UNSUPPORTED = {
    *("icu_admission", "long_icu_stay", "vasopressor", "crrt", "hemodialysis"),
    *("severe_anemia", "min_hemoglobin", "peak_bnp"),
}


def read(tmp_path, *records, hours=24, **overrides):
    """Read these records with the settings that the workflow passes on. Every stay is in the train split."""
    planned = plan(data=str(write_challenge(tmp_path / "in", a=records)), **overrides)
    reading = SOURCES[planned.source.kind].relevant_reading(planned.reading_of(planned))
    with writing_meds(tmp_path / "meds", planned.data_name, shards=1, split_seed=0, reading=reading) as writer:
        add_source(writer, planned.source)
        writer.given_splits = {number: "train" for number, *_ in records}
    return prepare(tmp_path / "meds", planned.site, hours)


def counts(folder):
    return {(row["source"], row["reason"]): row["events"] for row in read_description(folder)["event_counts"]}


def early_timelines(data):
    tokenizer = data.fit()
    early = data.early(tokenizer)
    return [spelled(tokenizer, early[row]) for row in (0, 1)]


@pytest.mark.parametrize("packed", ["tar", "zip", None])
def test_every_form_of_a_set_gives_the_same_events(tmp_path, packed):
    for name, form in {"usual": "gztar", "other": packed}.items():
        data = ingest(tmp_path / f"{name} meds", data=str(write_challenge(tmp_path / name, form, **SETS)))
        assert data.labels("mortality") == {1: 0, 2: 1, 3: 0, 4: 0}
    assert read_meds(tmp_path / "usual meds").equals(read_meds(tmp_path / "other meds"))


def test_a_set_that_is_there_packed_and_unpacked_is_read_once(tmp_path):
    folder = write_challenge(tmp_path / "in", **SETS)
    shutil.unpack_archive(folder / "set-a.tar.gz", folder, filter="data")
    assert len(ingest(tmp_path / "meds", data=str(folder)).cohort.stays) == 4
    assert len(plan(data=str(folder)).source.files) == 6


def test_an_unpacked_set_may_be_nested_and_hold_other_files_and_windows_line_ends(tmp_path):
    folder = write_challenge(tmp_path / "in", None, a=SETS["a"])
    (folder / "set-a/set-a").mkdir()
    moved = (folder / "set-a/1.txt").rename(folder / "set-a/set-a/1.txt")
    moved.write_bytes(moved.read_bytes().replace(b"\n", b"\r\n"))
    for name in ("index.html", "._2.txt"):
        (folder / "set-a" / name).write_bytes(b"\xff\x00")
    assert ingest(tmp_path / "meds", data=str(folder)).labels("tachycardia") == {1: 1}


def test_stays_without_outcomes_and_outcomes_without_stays_are_counted_and_never_survivors(tmp_path, caplog):
    folder = write_challenge(tmp_path / "in", None, **SETS)
    shutil.rmtree(folder / "set-c")
    (folder / "Outcomes-b.txt").unlink()
    (folder / "set-a/1.txt").unlink()
    data = ingest(tmp_path / "meds", data=str(folder))
    assert data.labels("mortality") == {2: 1}
    assert data.cohort.attrition.filter(step="With a discharge")["removed"].item() == 1
    assert counts(tmp_path / "meds")["outcomes", "left out: no record of this stay"] == 1
    assert "set-b have no outcomes" in caplog.text
    (folder / "Outcomes-a.txt").unlink()
    with pytest.raises(RepbenchError, match="has no outcomes for set-a, set-b"):
        plan(data=str(folder))


def test_minus_one_is_missing_and_rows_without_a_parameter_are_counted(tmp_path):
    rows = ("01:00,DiasABP,-1", "01:00,Temp,-17.8", "02:00,,1.9", "03:00,,2.9")
    data = read(tmp_path, record(1, *rows, Age=-1, Gender=-1, Height=-1, ICUType=-1, Weight=-1))
    assert sorted(read_meds(tmp_path / "meds")["code"]) == [
        "HOSPITAL_ADMISSION//UNK",
        "HOSPITAL_DISCHARGE//ALIVE",
        "VITAL//temp_c//°C",
    ]
    assert data.cohort.admissions.select("age", "sex").rows() == [(None, "UNK")]
    assert counts(tmp_path / "meds") == {
        ("outcomes", "kept"): 1,
        ("records", "kept"): 2,
        ("records", "left out: its value is -1, which means missing"): 6,
        ("records", "left out: no parameter"): 2,
    }


def test_the_descriptors_are_known_at_admission(tmp_path):
    data = read(tmp_path, record(1), record(2, Age=90, Gender=1, ICUType=2), hours=0.01)
    described = data.cohort.admissions.select("age", "sex", "admission_type", "icu")
    assert described.rows() == [(54, "F", "MICU", True), (90, "M", "CSRU", True)]
    for timeline in early_timelines(data):
        assert {"VITAL//height_cm//cm", "VITAL//weight_kg//kg"} < set(timeline)


@pytest.mark.parametrize("time_zone", [None, "America/New_York"])
def test_times_are_exact_even_at_a_made_up_midnight_and_in_any_zone(tmp_path, time_zone):
    data = read(tmp_path, record(1, "24:00,K,4", "24:01,Na,140", "48:00,Glucose,99", days=200), time_zone=time_zone)
    labs = read_meds(tmp_path / "meds").filter(pl.col("code").str.starts_with("LAB"))
    assert (labs["time"] - ADMITTED).to_list() == [timedelta(minutes=minutes) for minutes in (1440, 1441, 2880)]
    found = [data.labels(name) for name in ("peak_potassium", "min_sodium", "min_glucose", "los_hours")]
    assert found == [{}, {1: 140}, {1: 99}, {1: 4800}]


def test_invasive_and_cuff_pressures_are_two_codes_and_both_make_labels(tmp_path):
    invasive = record(1, "30:00,SysABP,185", "30:00,DiasABP,90", "30:00,MAP,60")
    cuff = record(2, "30:00,NISysABP,190", "30:00,NIDiasABP,95", "30:00,NIMAP,62")
    data = read(tmp_path, invasive, cuff)
    assert data.codes["code"].str.ends_with("//mmHg").sum() == 6
    found = [data.labels(name) for name in ("max_sbp", "max_dbp", "hypotension")]
    assert found == [{1: 185, 2: 190}, {1: 90, 2: 95}, {1: 1, 2: 1}]
    mapped = data.fit(items=plan(data=str(tmp_path / "in")).item_lists["mapped"], code_map="mapped")
    assert {name for name in mapped.vocabulary.names if name.endswith("//mmHg")} == {
        f"VITAL//{name}//mmHg" for name in ("sbp", "dbp", "map")
    }


@pytest.mark.parametrize("hours", [24, 48])
def test_a_stay_without_a_usable_length_keeps_its_mortality_label_whatever_survival_says(tmp_path, hours):
    stays = [
        record(1, days=-1),
        record(2, days=1, died=1, survival=1),
        record(3, days=2, died=1, survival=0),
        record(4, days=7, survival=-23),
        record(5, days=8, survival=3),
    ]
    data = read(tmp_path, *stays, hours=hours)
    assert data.labels("mortality") == {1: 0, 2: 1, 3: 1, 4: 0, 5: 0}
    assert data.labels("los_hours") == pytest.approx({3: 48, 4: 168, 5: 192})
    assert data.labels("long_stay") == {3: 0, 4: 0, 5: 1}
    assert data.cohort.attrition.filter(pl.col("step").str.contains("has no date"))["admissions"].item() == 2


@pytest.mark.parametrize("hours", [24, 48])
def test_nothing_of_the_outcomes_reaches_an_early_timeline(tmp_path, hours):
    rows = ("01:00,HR,80", "48:00,HR,90")
    stays = record(1, *rows, days=30), record(2, *rows, days=-1, died=1, survival=1, saps=30, sofa=20)
    first, second = early_timelines(read(tmp_path, *stays, hours=hours))
    assert first == second
    assert first.count("VITAL//heart_rate//bpm") == hours // 24


def test_late_labels_end_with_the_records(tmp_path):
    ventilated = record(1, "24:00,MechVent,1", "30:00,MechVent,1"), record(2, "48:00,MechVent,1", died=1)
    data = read(tmp_path, *ventilated, record(3, "48:00,K,4"))
    assert data.labels("imv") == {2: 1, 3: 0}

    at_the_end = prepare(tmp_path / "meds", data.site, hours=48).labelled()
    assert set(at_the_end.labels["outcome"]) == {"mortality", "long_stay", "los_hours"}
    assert "records end at the prediction time" in at_the_end.summary.filter(outcome="imv")["note"].item()
    with pytest.raises(RepbenchError, match="observation_hours is 49, but the records of this data end at hour 48"):
        data.sampled(observation_hours=[49]).labelled()


@pytest.mark.parametrize("files", [(), ("paper.yaml",)])
def test_an_outcome_that_is_not_recorded_has_no_label_and_says_why(tmp_path, files):
    summary = read(tmp_path, record(1, "30:00,HCT,19"), record(2)).labelled(*files).summary
    unsupported = summary.filter(pl.col("outcome").is_in(UNSUPPORTED))
    assert unsupported["eligible"].to_list() == [0] * len(UNSUPPORTED)
    assert unsupported["note"].str.starts_with("the site has no concept").all(ignore_nulls=False)


def test_only_arms_that_need_reference_ranges_are_skipped(tmp_path):
    planned = plan(data=str(write_challenge(tmp_path, **SETS)), experiments=["exp1", "exp2", "exp3"])
    assert {arm for _, arm, _ in planned.skipped_arms} == {
        f"{bins}_{fusion}" for bins in ("ventiles_5_10_5", "trentiles_10_10_10") for fusion in ("fused", "unfused")
    }


def test_the_site_is_found_for_the_files_and_for_a_copy_of_their_meds(tmp_path):
    folder = write_challenge(tmp_path / "in", **SETS | {"b": [record(number, days=-1) for number in range(5, 40)]})
    data, again = ingest(tmp_path / "meds", data=str(folder)), ingest(tmp_path / "again", data=str(tmp_path / "meds"))
    assert data.site == again.site == site("physionet_2012")
    assert data.labelled().labels.equals(again.labelled().labels)
    assert "physionet_2012" in "".join(inspect(folder, tmp_path / "site.yaml"))
    with pytest.raises(RepbenchError, match="site: mimic_iv describes other data"):
        plan(data=str(folder), site="mimic_iv")


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"a": [record(1, "48:01,HR,80")]}, "set-a.tar.gz has a Time that is not from 00:00 to 48:00"),
        ({"a": [record(1, "01:00,HR,high")]}, "set-a.tar.gz has a Value that is not a number"),
        ({"a": [record(1, "01:00,HR,80,1")]}, "set-a.tar.gz has a Value that is not a number"),
        ({"a": [record(1, "01:00,H")]}, "set-a.tar.gz has a Value that is not a number"),
        ({"a": [record(1, "01:00,SOFA,9")]}, "set-a.tar.gz has a Parameter.*that the challenge does not have"),
        ({"a": [record(1, Gender=2)]}, "Gender or ICUType, that the challenge does not have"),
        ({"a": [record(1, RecordID=2)]}, "set-a.tar.gz is not named by its RecordID"),
        ({"a": [(1, "", record(1)[2])]}, "set-a.tar.gz does not start with Time,Parameter,Value"),
        ({"a": [record(1)], "b": [record(1)]}, "set-b.tar.gz is in another set too"),
        ({"a": [record(1)], "b": []}, "set-b.tar.gz holds no record"),
        ({"a": [record(1), record(1)]}, "Outcomes-a.txt has no RecordID, or is there twice"),
        ({"a": [record(1, died=-1)]}, "Outcomes-a.txt has an In-hospital_death that is neither 0 nor 1"),
    ],
)
def test_a_bad_record_is_refused_with_its_file_and_cause(tmp_path, sets, message):
    with pytest.raises(RepbenchError, match=message):
        ingest(tmp_path / "meds", data=str(write_challenge(tmp_path / "in", **sets)))


def test_a_record_in_two_subfolders_is_refused(tmp_path):
    folder = write_challenge(tmp_path / "in", None, a=SETS["a"])
    shutil.copytree(folder / "set-a", folder / "set-a/copy")
    with pytest.raises(RepbenchError, match="set-a is there twice"):
        ingest(tmp_path / "meds", data=str(folder))


@pytest.mark.parametrize("packed", ["gztar", "zip"])
def test_a_truncated_archive_is_refused(tmp_path, packed):
    (archive,) = write_challenge(tmp_path / "in", packed, a=SETS["a"]).glob("set-a.*")
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(RepbenchError, match=f"{archive.name} is truncated or corrupt"):
        ingest(tmp_path / "meds", data=str(archive.parent))


def plain_reading(folder):
    """The real files' number of rows, their values by parameter, and their labels, without any of our code."""
    rows, values, labels = 0, Counter(), defaultdict(dict)
    for letter in "abc":
        for row in csv.DictReader((folder / f"Outcomes-{letter}.txt").read_text().splitlines()):
            stay, days = int(row["RecordID"]), int(row["Length_of_stay"])
            labels["mortality"][stay] = int(row["In-hospital_death"])
            if days >= 2:
                labels["los_hours"][stay], labels["long_stay"][stay] = 24 * days, int(days > 7)
        with tarfile.open(folder / f"set-{letter}.tar.gz") as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                early, late = defaultdict(list), defaultdict(list)
                for time, name, value in csv.reader(tar.extractfile(member).read().decode().splitlines()[1:]):
                    rows += 1
                    if name and float(value) != -1:
                        (early if time <= "24:00" else late)[name].append(float(value))
                stay = int(early["RecordID"][0])
                values.update({name: len(early[name]) + len(late[name]) for name in {*early, *late}})
                if not early["MechVent"]:
                    labels["imv"][stay] = int(bool(late["MechVent"]))
                if creatinine := [value for value in late["Creatinine"] if 0.05 <= value <= 40]:
                    labels["peak_creatinine"][stay] = max(creatinine)
                if pressures := [value for value in late["SysABP"] + late["NISysABP"] if 20 <= value <= 300]:
                    labels["max_sbp"][stay] = max(pressures)
                if not any(is_low := low_pressures(early)) and (is_low := low_pressures(late)):
                    labels["hypotension"][stay] = int(any(is_low))
    return rows, values, labels


def low_pressures(values):
    means = [value < 65 for value in values["MAP"] + values["NIMAP"] if 10 <= value <= 250]
    return means + [value < 90 for value in values["SysABP"] + values["NISysABP"] if 20 <= value <= 300]


def test_the_real_files_agree_with_a_plain_reading(real_data, tmp_path):
    data = ingest(tmp_path / "meds", data=str(real_data / "physionet-2012"))
    rows, values, expected = plain_reading(real_data / "physionet-2012")
    labelled, counted = data.labelled(), counts(tmp_path / "meds")
    for outcome, labels in expected.items():
        found = dict(labelled.labels.filter(outcome=outcome).select("admission_id", "value").rows())
        assert found == pytest.approx(labels), outcome
    deaths = expected["mortality"].values()
    assert (len(deaths), sum(deaths), len(expected["los_hours"])) == (12_000, 1707, 12_000 - 167 - 5)
    assert set(labelled.summary.filter(eligible=0)["outcome"]) == UNSUPPORTED

    assert sum(count for (table, _), count in counted.items() if table == "records") == rows
    assert (counted["records", "kept"], counted["records", "left out: no parameter"]) == (values.total(), 2403)
    measured = pl.scan_parquet(tmp_path / "meds/data").drop_nulls("numeric_value").group_by("code").len().collect()
    descriptors = ("RecordID", "Age", "Gender", "ICUType")
    assert sorted(measured["len"]) == sorted(count for name, count in values.items() if name not in descriptors)
