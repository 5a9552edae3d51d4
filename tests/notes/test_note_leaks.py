"""What a model of notes must not see: the future, the outcome, and the text that it is judged on."""

import logging

import polars as pl
import pytest

from helpers.hospitals import SECOND, at, plan
from helpers.notes import prepare, table_of
from repbench.errors import RepbenchError
from repbench.pipeline.planning.notes import NotesPlan
from repbench.pipeline.planning.report import notes_scope

YEAR_1900 = -250 * 365 * 24 - 100
# Everyone is admitted at hour 8, so the prediction is at hour 32, on the day that runs from hour 24 to 48.
NOTES = [("first", 10, 11), ("evening", 20, 26), ("morning", 30, 32), ("late", 30, 32 + SECOND)]
EARLY = ["first", "evening", "morning"]


def mortality(tmp_path, flag, death, discharge=100, notes=NOTES, **options):
    """Patient 1's label and notes, and the counts. Patient 2 is there so that the task is never empty."""
    (folder := tmp_path / "in").mkdir()
    ids = {"subject_id": [1, 2], "hadm_id": [1, 2]}
    stays = {"admittime": at(8), "dischtime": [at(discharge), at(100)], "deathtime": [at(death), None]}
    pl.DataFrame({**ids, **stays, "hospital_expire_flag": [flag, 0]}).write_csv(folder / "admissions.csv")
    pl.DataFrame({**ids, "dob": "2100-01-01"}).write_csv(folder / "patients.csv")
    rows = [(1, 1, text, at(charted), at(stored)) for text, charted, stored in notes] + [(2, 2, "other", at(9), at(9))]
    table = pl.DataFrame(rows, schema=[*ids, "text", "charttime", "storetime"], orient="row")
    table.with_columns(chartdate=None, category=None, iserror=None).write_csv(folder / "noteevents.csv")
    prepared = prepare(folder, tmp_path, "death", **options)
    counts = prepared.counts("task", "notes") | prepared.counts("task", "patients")
    return prepared.labels().get((1, "mortality")), prepared.read().get(1), counts


@pytest.mark.parametrize(
    ("flag", "death", "discharge", "label", "read"),
    [
        (0, None, 100, 0, EARLY),
        (1, 32 + SECOND, 100, 1, EARLY),
        (1, None, 100, 1, EARLY),
        # The flag outranks the time, which decides only where there is none.
        (0, 12, 100, 0, EARLY),
        (None, 90, 100, 1, EARLY),
        (None, 130, 100, 0, EARLY),
        # A date of death, in both its forms: the patient may be alive at hour 32, or dead since hour 24.
        (1, 24, 40, 1, ["first"]),
        (1, 48 - SECOND, 40, 1, ["first"]),
        (1, None, 48 - SECOND, 1, ["first"]),
        (0, 24, 40, 0, EARLY),
        # Placeholders.
        (1, YEAR_1900, 100, 1, EARLY),
        (0, YEAR_1900, 100, 0, EARLY),
        (0, None, YEAR_1900, 0, EARLY),
        (1, 90, YEAR_1900, 1, EARLY),
    ],
)
def test_mortality_is_predicted_at_hour_24_from_notes_of_the_living(tmp_path, flag, death, discharge, label, read):
    assert mortality(tmp_path, flag, death, discharge)[:2] == (label, read)


@pytest.mark.parametrize(
    ("flag", "death", "discharge", "reason"),
    [
        (1, 32, 100, "dead by the prediction time"),
        (1, 0, 100, "dead by the prediction time"),
        (1, 24, 31, "discharged by the prediction time"),
        (0, None, 32, "discharged by the prediction time"),
        (1, None, YEAR_1900, "dead, with no time of death or discharge"),
        (None, YEAR_1900, 100, "no label"),
    ],
)
def test_a_settled_or_unknown_outcome_gets_no_label(tmp_path, flag, death, discharge, reason):
    label, read, counts = mortality(tmp_path, flag, death, discharge)
    assert (label, read, counts[reason]) == (None, None, 1)


@pytest.mark.parametrize(
    ("options", "read", "left_out"),
    [
        ({}, ["first"], 1),
        ({"cut_hours": 60}, ["first", "worse"], 1),
        ({"cut_hours": 60, "whole_stay": True}, ["first", "worse"], 1),
        ({"whole_stay": True}, ["first", "worse", "died"], None),
    ],
)
def test_only_the_published_protocol_reads_a_note_stored_after_the_death(tmp_path, options, read, left_out):
    _, found, counts = mortality(tmp_path, 1, 70, notes=[NOTES[0], ("worse", 50, 51), ("died", 60, 71)], **options)
    assert (found, counts.get("stored after the death")) == (read, left_out)


def test_a_placeholder_time_makes_no_note_early(tmp_path):
    notes = [("unknown", YEAR_1900, None), ("late", YEAR_1900, 50), ("second", YEAR_1900, 20), ("first", 9, YEAR_1900)]
    _, read, counts = mortality(tmp_path, 0, None, notes=notes)
    assert (read, counts["no time"], counts["stored after the prediction time"]) == (["first", "second"], 1, 1)


def test_a_placeholder_does_not_begin_the_stay_in_a_table(tmp_path):
    rows = {"subject_id": 1, "time": [at(YEAR_1900), at(5), at(29), at(30)], "text": ["unknown", "a", "b", "late"]}
    assert prepare(table_of(tmp_path / "in", rows), tmp_path, cut_hours=24).read() == {1: ["a", "b"]}


@pytest.mark.parametrize(("files", "words"), [((), "predicted at hour 24"), (("paper.yaml",), "run up to the death")])
def test_tables_say_when_mortality_is_predicted(tmp_path, files, words):
    assert words in notes_scope(NotesPlan.from_events(plan(*files), [tmp_path])).view.caveats


@pytest.mark.parametrize(
    ("task", "read", "left_out"),
    [
        ({}, ["round"], {"a discharge summary": 2}),
        ({"discharge_summaries": True}, ["round", "summary", "coded"], {}),
        ({"discharge_summary_only": True}, ["summary", "coded"], {"not a discharge summary": 1}),
    ],
)
def test_own_labels_read_summaries_only_when_asked(tmp_path, task, read, left_out):
    kinds = {"category": ["Nursing", "Discharge summary", "Physician"], "note_type": [None, None, "DS"]}
    folder = table_of(tmp_path / "in", {"subject_id": 1, **kinds, "text": ["round", "summary", "coded"]})
    prepared = prepare(folder, tmp_path, **task)
    assert (prepared.read(), prepared.counts("task", "notes")) == ({1: read}, {**left_out, "kept": len(read)})


def test_nothing_but_summaries_is_an_error_that_names_the_key(tmp_path):
    folder = table_of(tmp_path / "in", {"subject_id": [1, 2], "category": "Discharge summary", "text": "Went home"})
    with pytest.raises(RepbenchError, match=r"summary \(2\).*notes_tasks\.task\.discharge_summaries to true"):
        prepare(folder, tmp_path)


def test_copies_stay_in_their_first_split_and_templates_in_all(tmp_path, caplog):
    story, form, halves = "secret " * 50, "form " * 70, ["left " * 40, "right " * 40]
    patients = {
        1: ("train", [story, "well"]),
        2: ("train", halves),
        3: ("train", ["well"]),
        4: ("tuning", [story, "own"]),
        5: ("held_out", [story]),
        6: ("held_out", halves),
        7: ("held_out", ["well"]),
        8: ("held_out", [form, "new"]),
        **{number: ("train", [form]) for number in range(10, 20)},
    }
    rows = [{"subject_id": n, "split": split, "text": text} for n, (split, own) in patients.items() for text in own]
    with caplog.at_level(logging.DEBUG, "repbench"):
        prepared = prepare(table_of(tmp_path / "in", rows), tmp_path)
    read = prepared.read()
    assert {n: len(notes) for n, notes in read.items() if n < 10} == {1: 2, 2: 2, 3: 1, 4: 1, 7: 1, 8: 2}
    assert read[4] == ["own"]
    copied = {"the same notes as a patient of an earlier split": 1, "no note is left": 1, "kept": 16}
    assert prepared.counts("task", "patients") == copied
    copied = {"of a copied patient": 2, "a long text that an earlier split has": 2, "kept": 19}
    assert prepared.counts("task", "notes") == copied
    assert "secret" not in caplog.text


def test_an_unknown_outcome_does_not_list_what_the_file_holds(tmp_path):
    folder = table_of(tmp_path / "in", {"subject_id": [1], "text": ["Well"]}, [(1, "Jane Roe has HIV", 1)])
    with pytest.raises(RepbenchError, match="has no outcome sepsis") as caught:
        prepare(folder, tmp_path, outcomes=["sepsis"])
    assert "Jane" not in str(caught.value)
