"""From MIMIC's tables and a user's own to each task's patients, labels and readable notes."""

import gzip
import shutil
from datetime import timedelta

import polars as pl
import pytest

from helpers.mimic_iii import ADMISSIONS, NOTEEVENTS, mimic_iii
from helpers.notes import NO_EVENTS, prepare, simulate, table_of
from helpers.text_forms import TEXT_FORMS, encoding_of
from repbench.errors import RepbenchError
from repbench.io.frames import read_table
from repbench.sources import layout
from repbench.sources.notes.files import locate_notes
from repbench.sources.reading import SourceReading
from repbench.sources.source import Source

FIRST = "dr said café twice|hb today"
BEFORE_DEATH = {1: [FIRST, "stored late", "dated", "within", "at death"], 2: ["adult"]}


def test_mortality_as_published_reads_no_summary_and_nothing_charted_after_the_death(tmp_path):
    prepared = prepare(mimic_iii(tmp_path / "in"), tmp_path, "death", whole_stay=True)
    assert prepared.read() == BEFORE_DEATH
    assert prepared.labels() == {(1, "mortality"): 1, (2, "mortality"): 0}
    assert prepared.counts("corpus", "patients") == {
        "more than one admission": 1,
        "under 18": 1,
        "no usable note": 1,
        "kept": 3,
    }
    assert prepared.counts("corpus", "notes") == {
        "flagged as an error": 1,
        "patient not in the cohort": 2,
        "of another admission": 1,
        "no admission id, and not within the stay": 1,
        "blank, or without a word": 2,
        "among those kept: joined to the stay by time": 1,
        "among those kept: no time": 1,
        "kept": 11,
    }
    left_out = {"a discharge summary": 2, "no time": 1, "after death or discharge": 2}
    assert prepared.counts("task", "notes") == {**left_out, "kept": 6}
    assert prepared.counts("task", "patients") == {"no note is left": 1, "kept": 2}


def test_notes_within_the_span_are_one_document(tmp_path):
    read = prepare(mimic_iii(tmp_path / "in"), tmp_path, "death", whole_stay=True).read(segment_hours=2)
    assert read[1] == [f"{FIRST}|stored late", "dated", "within", "at death"]


@pytest.mark.parametrize(
    ("labels", "cut_hours", "reason"),
    [
        ("death", None, "discharged by the prediction time"),
        ("phenotypes", 24, "the stay ended before the prediction time"),
    ],
)
def test_the_prediction_time_goes_by_storetime_and_needs_a_stay_that_lasts_until_it(
    tmp_path, labels, cut_hours, reason
):
    prepared = prepare(mimic_iii(tmp_path / "in"), tmp_path, labels, cut_hours)
    assert prepared.read() == {1: [FIRST, "dated"]}
    assert prepared.counts("task", "patients")[reason] == 1


def test_phenotypes_read_the_whole_day_of_discharge_and_match_whole_codes(tmp_path):
    prepared = prepare(mimic_iii(tmp_path / "in"), tmp_path, "phenotypes")
    assert prepared.read()[1] == [*BEFORE_DEATH[1], "after death", "summary", "untimed"]
    assert [key for key, value in prepared.labels().items() if value] == [(1, "hypertension"), (2, "pneumonia")]
    assert len(prepared.labels()) == 20
    assert prepared.counts("task", "patients") == {"no diagnosis": 1, "kept": 2}


def test_codes_may_be_written_with_their_dot(tmp_path):
    folder = mimic_iii(tmp_path / "in")
    (folder / "DIAGNOSES_ICD.csv").write_text("SUBJECT_ID,HADM_ID,ICD9_CODE\n1,10,401.9\n2,20,428.0\n")
    labels = prepare(folder, tmp_path, "phenotypes").labels()
    assert [key for key, value in labels.items() if value] == [(1, "hypertension"), (2, "heart_failure")]


def test_a_task_can_read_the_summary_alone(tmp_path):
    prepared = prepare(mimic_iii(tmp_path / "in"), tmp_path, "phenotypes", discharge_summary_only=True)
    assert prepared.read() == {1: ["summary"]}


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_tables_as_people_save_them_give_the_same_notes_and_labels(tmp_path, form):
    prepared = prepare(
        mimic_iii(tmp_path / "in", form, str.lower),
        tmp_path,
        "phenotypes",
        reading=SourceReading(encoding=encoding_of(form)),
    )
    assert prepared.read()[1][:5] == BEFORE_DEATH[1]
    assert [key for key, value in prepared.labels().items() if value] == [(1, "hypertension"), (2, "pneumonia")]


def test_mimic_iv_leaves_out_admissions_coded_in_icd_10(tmp_path):
    notes, hosp = tmp_path / "mimic-iv-note" / "note", tmp_path / "mimiciv" / "hosp"
    header = "note_id,subject_id,hadm_id,charttime,storetime,text\n"
    tables = {
        hosp / "admissions": ADMISSIONS,
        hosp / "patients": "subject_id,anchor_age,anchor_year\n1,91,2150\n2,16,2148\n3,18,2151\n",
        hosp / "diagnoses_icd": "subject_id,hadm_id,icd_code,icd_version\n1,10,4019   ,9\n2,20,I10,10\n",
        notes / "discharge": header + "a,1,10,2150-01-03 00:00:00,2150-01-05 10:00:00,Name: ___ died\n",
        notes / "radiology": header + "b,1,10.0,2150-01-03 09:00:00,,film\nc,2,20,2150-01-01 09:00:00,,scan\n",
    }
    for path, text in tables.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(text.encode()))
    events = Source("mimic", "mimiciv", hosp.parent)
    published = prepare(notes.parent, tmp_path / "a", "death", events=events, whole_stay=True)
    assert published.read() == {1: ["film"], 2: ["scan"]}
    prepared = prepare(notes.parent, tmp_path / "b", "phenotypes", events=events, outcomes=["hypertension"])
    assert (prepared.read(), prepared.labels()) == ({1: ["film", "name died"]}, {(1, "hypertension"): 1})
    assert prepared.counts("task", "patients") == {"coded in ICD-10": 1, "kept": 1}
    with pytest.raises(RepbenchError, match="Give the folder of raw MIMIC-IV as data"):
        locate_notes(notes.parent, NO_EVENTS)


def test_a_table_orders_by_instant_puts_untimed_notes_last_and_takes_a_huge_note(tmp_path):
    rows = {
        "subject_id": [1, 1, 1, 1, 2, 3, None],
        "time": [None, "2020-01-01T10:00:00-05:00", "2020-01-01T14:00:00.5+00:00", "", None, None, None],
        "text": ["third", "second", "first", "fourth", "word " * 100_000, None, "lost"],
    }
    folder = table_of(tmp_path / "in", rows)
    pl.DataFrame(rows).write_csv(folder / "export.csv")
    prepared = prepare(folder / "export.csv", tmp_path, folder / "labels.csv")
    read = prepared.read(segment_hours=12, wordpieces=3)
    assert read == {1: ["first|second", "third", "fourth"], 2: ["word word word"]}
    assert prepared.examples(wordpieces=3).token_counts() == {"tokens_read": 7, "tokens_cropped": 99_997}
    assert prepared.counts("corpus", "patients") == {"no usable note": 1, "kept": 2}
    assert prepared.counts("task", "labels") == {"no such patient has a usable note": 1}


def test_identical_texts_in_different_splits_are_reported(tmp_path):
    rows = {
        "subject_id": ["a", "a", "b", "c", "d"],
        "split": ["train", None, "Train", "val", "test"],
        "text": ["Copied on 3.", "Twice in train", "Twice in train", "Unique", "Copied  on 4"],
    }
    prepared = prepare(table_of(tmp_path / "in", rows), tmp_path)
    assert read_table(prepared.task / "duplicates.csv").drop("data", "format_version").rows() == [
        ("train", 3, 1, 2, 1),
        ("tuning", 1, 0, 1, 0),
        ("held_out", 1, 1, 1, 1),
    ]


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ({}, [(7, "sick", 1)], "No subject_id in .*labels.csv is that of a patient"),
        ({}, [(1, "sick", 1), (1, "sick", 0)], "both 0 and 1"),
        ({}, [(1, "sick", 2)], "the column value holds a value that is not true or false"),
        ({}, [(1, "macro", 1)], "Rename it"),
        ({"text": ["1", " ", None, "."]}, None, "has no usable note"),
        ({"split": ["train", "test", "val", "test"]}, None, "more than one split"),
        ({"split": ["train", "train", "val", None]}, None, "must put every patient in one of"),
        ({"split": ["train", "train", "val", "fold3"]}, None, "must put every patient in one of"),
        ({"time": ["01/02/2020"] * 4}, None, "Day and month are ambiguous"),
    ],
)
def test_bad_input_gets_a_plain_message_and_leaves_nothing(tmp_path, rows, labels, message):
    folder = table_of(tmp_path / "in", {"subject_id": [1, 1, 2, 3], "text": ["secret"] * 4, **rows}, labels)
    with pytest.raises(RepbenchError, match=message) as caught:
        prepare(folder, tmp_path / "out")
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {"corpus"}


def test_a_note_table_cut_off_inside_a_note_is_an_error(tmp_path):
    folder = mimic_iii(tmp_path / "in")
    (folder / "NOTEEVENTS.csv").write_text(NOTEEVENTS[: NOTEEVENTS.index("Hb 7")])
    with pytest.raises(RepbenchError, match=r"NOTEEVENTS\.csv.*truncated"):
        prepare(folder, tmp_path, "death")


def test_the_synthetic_notes_are_of_the_simulated_patients_and_split_8_1_1(tmp_path, simulated_meds):
    prepared = prepare(simulate(tmp_path / "in", 600), tmp_path, "death", whole_stay=True)
    events = pl.concat(layout.scan_shard(simulated_meds, shard) for shard in range(2)).collect()
    rows = prepared.examples().rows
    assert set(rows["subject_id"]) == set(events["subject_id"])
    assert set(rows.filter(value=1)["subject_id"]) == set(events.filter(code="MEDS_DEATH")["subject_id"])
    assert set(rows["admission_id"]) < set(events["source_id"])
    assert [(rows["split"] == name).mean() for name in layout.SPLITS] == pytest.approx([0.8, 0.1, 0.1], abs=0.04)
    early = prepare(tmp_path / "in", tmp_path / "early", "death")
    stays = pl.read_parquet(tmp_path / "in" / "admissions.parquet")
    at_risk = stays.filter(pl.col("dischtime") - pl.col("admittime") > timedelta(hours=24))
    assert set(early.examples().rows["subject_id"]) == set(at_risk["subject_id"])
    # However long the stay, its last early note is at hour 22.8.
    last = pl.read_parquet(early.task / "notes.parquet").group_by("subject_id").agg(pl.max("time"))
    last = last.join(stays, on="subject_id")
    assert set(last["time"] - last["admittime"]) == {timedelta(hours=22, minutes=48)}
    whole, opening = (
        [" ".join(documents) for documents in early.read(first_tokens=limit).values()] for limit in (None, 512)
    )
    assert len(whole) == len(opening) == len(at_risk) > 0
    assert all(text.count("collapse") == text.count("better") == 1 and "died" not in text for text in whole)
    assert not any(word in text for text in opening for word in ("collapse", "better", "history"))


def test_the_demos_header_only_notes_get_a_plain_message(real_data, tmp_path):
    with pytest.raises(RepbenchError, match=r"NOTEEVENTS\.csv has a header and no notes"):
        prepare(real_data / "mimic-iii-demo", tmp_path, "death")


def test_the_demos_other_tables_give_the_labels_that_they_hold(real_data, tmp_path):
    demo, folder = real_data / "mimic-iii-demo", tmp_path / "in"
    shutil.copytree(demo, folder, copy_function=shutil.copyfile)
    admissions, diagnoses = (
        pl.read_csv(demo / name, infer_schema=False) for name in ("ADMISSIONS.csv", "DIAGNOSES_ICD.csv")
    )
    empty = dict.fromkeys(("chartdate", "storetime", "category", "iserror"), pl.lit(None, pl.String))
    notes = admissions.select("subject_id", "hadm_id", charttime="admittime", text=pl.lit("Admitted"), **empty)
    notes.write_csv(folder / "NOTEEVENTS.csv")
    born = pl.read_csv(demo / "PATIENTS.csv", infer_schema=False).select("subject_id", "dob")
    years = pl.col("admittime").str.head(4).cast(int) - pl.col("dob").str.head(4).cast(int)
    cohort = admissions.filter(pl.col("subject_id").is_unique()).join(born, on="subject_id").filter(years >= 18)
    expected = {(int(row["subject_id"]), "mortality"): int(row["hospital_expire_flag"]) for row in cohort.to_dicts()}
    assert prepare(folder, tmp_path / "a", "death", whole_stay=True).labels() == expected
    hypertensive = prepare(folder, tmp_path / "b", "phenotypes", outcomes=["hypertension"]).labels()
    assert sum(hypertensive.values()) == len(diagnoses.filter(icd9_code="4019").join(cohort, on="hadm_id")) > 0


def test_syntheas_patients_with_hundreds_of_notes_pass_through(real_data, tmp_path):
    people = pl.read_csv(real_data / "synthea-notes" / "patients.csv")
    people.select("patient_id", outcome=pl.lit("died"), value=pl.col("death_time").is_not_null()).write_csv(
        tmp_path / "labels.csv"
    )
    prepared = prepare(real_data / "synthea-notes", tmp_path, tmp_path / "labels.csv")
    counts = sorted(map(len, prepared.read().values()))
    assert (len(counts), counts[0], counts[-1], sum(counts)) == (13, 15, 708, 1215)
    whole, cropped = prepared.read(segment_hours=12), prepared.read(segment_hours=12, documents=22)
    assert cropped == {subject: documents[-22:] for subject, documents in whole.items()}
