"""The notes that are read together with events."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from helpers.hospitals import SECOND, at, hospital, personal, plan, stay
from helpers.notes import small_bert
from repbench.errors import RepbenchError
from repbench.io.frames import read_frame
from repbench.notes.pretrained import fetch_bert, fetch_tokenizer
from repbench.pipeline.planning.notes import NotesPlan
from repbench.sources.clock import Clock
from repbench.sources.layout import read_description
from repbench.studies.notes_with_events.early_notes import EarlyNotes, with_recorded_deaths, write_early_notes
from repbench.studies.notes_with_events.note_states import note_states


def note(text, hours, stored=None, admission=1, patient=1, category="Nursing", error=False):
    times = {"charttime": at(hours), "storetime": at(stored), "chartdate": None}
    return {"subject_id": patient, "hadm_id": admission, **times, "category": category, "iserror": error, "text": text}


NOTES = [
    note("In time. Second sentence", 24, stored=24),
    note("Charted late", 24 + SECOND),
    note("Stored late", 2, stored=24 + SECOND),
    note("Summary", 2, category="Discharge summary"),
    note("Wrong", 2, error=True),
    note("Untimed", None),
    note("12.5", 2),
    note("Next stay", 210, admission=None),
    note("Between stays", 150, admission=None),
    note("Stranger", 2, patient=9),
]


def written(tmp_path, notes=NOTES, kind="mimic_iii", others=()):
    cohort = hospital(tmp_path, stay(1), stay(2, start=200, end=300, patient=1), stay(3), *others).cohort
    admissions = with_recorded_deaths(cohort.admissions, tmp_path / "meds", ["MEDS_DEATH"])
    table = pl.DataFrame(notes, infer_schema_length=None)
    (table.rename({"charttime": "time"}) if kind == "table" else table).write_csv(tmp_path / "notes.csv")
    early = EarlyNotes(cohort.stays, admissions, timedelta(hours=24))
    clock = Clock.from_description(read_description(tmp_path / "meds"))
    counts = write_early_notes(
        early, kind, {"notes": tmp_path / "notes.csv"}, tmp_path / "early.parquet", "handmade", clock
    )
    return dict(read_frame(tmp_path / "early.parquet", "early_notes").rows()), {
        row[:2]: row[2] for row in counts.rows()
    }


def test_only_notes_charted_and_stored_by_the_prediction_time_are_read_and_the_rest_are_counted(tmp_path):
    texts, counts = written(tmp_path)
    assert texts == {1: "In time\nSecond sentence", 2: "Next stay"}
    assert counts["notes", "left out: charted or stored after the prediction time"] == 2
    assert counts["admissions", "left out: no note by the prediction time"] == 1
    assert sum(n for (unit, reason), n in counts.items() if unit == "notes" and not reason.startswith("among")) == len(
        NOTES
    )


def test_a_table_of_notes_joins_admissions_by_time(tmp_path):
    notes = [note("Second stay", 216), note("Stored late", 210, stored=230)]
    assert written(tmp_path, notes, "table")[0] == {2: "Second stay"}


# Admitted at hour 10, so the prediction time is at hour 34. The date of death is the day that begins at hour 24.
DIES_ON_SECOND_DAY = [stay(4, start=10, end=40, to="DIED"), personal(4, 48 - SECOND, "MEDS_DEATH")]


def test_no_note_that_may_follow_the_death_is_read(tmp_path):
    notes = [note(text, 20, stored, admission=4, patient=4) for text, stored in (("Alive", 23), ("Died", 30))]
    texts, counts = written(tmp_path, notes, others=DIES_ON_SECOND_DAY)
    assert texts == {4: "Alive"}
    assert counts["notes", "left out: charted or stored after the death"] == 1


def test_the_audit_fails_if_a_note_after_the_death_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(EarlyNotes, "_is_after_death", lambda self: pl.lit(False))
    with pytest.raises(RepbenchError, match="Leakage audit of the notes"):
        written(tmp_path, [note("Early", 2)], others=DIES_ON_SECOND_DAY)


def test_a_placeholder_time_makes_no_note_early(tmp_path):
    long_ago = -250 * 365 * 24
    notes = [note("Unknown", long_ago), note("Late", long_ago, stored=30), note("Stored early", long_ago, stored=3)]
    texts, counts = written(tmp_path, notes)
    assert texts == {1: "Stored early"}
    assert (
        counts["notes", "left out: no time"]
        == counts["notes", "left out: charted or stored after the prediction time"]
        == 1
    )


@pytest.mark.parametrize(
    "leak",
    [
        lambda self: pl.col("time") > pl.col("admitted") + self.window,
        lambda self: pl.col("stored") > pl.col("admitted") + self.window,
        lambda self: pl.max_horizontal("time", "stored") > pl.col("admitted") + self.window + timedelta(seconds=1),
    ],
)
def test_the_audit_fails_on_a_planted_leak_and_leaves_no_file(tmp_path, monkeypatch, leak):
    monkeypatch.setattr(EarlyNotes, "_is_late", leak)
    with pytest.raises(RepbenchError, match="Leakage audit of the notes"):
        written(tmp_path, [note("Early", 2)])
    assert not (tmp_path / "early.parquet").exists()


def test_notes_of_other_patients_are_refused(tmp_path):
    with pytest.raises(RepbenchError, match="No training admission has a note by the prediction time"):
        written(tmp_path, NOTES[-1:])
    with pytest.raises(RepbenchError, match="not of the patients in the data"):
        NotesPlan.from_events(plan(notes=str(tmp_path / "notes.csv"), notes_with_events=True), [tmp_path])


def test_a_state_is_stock_berts_mean_and_maximum_over_sentences(tmp_path):
    written(tmp_path)
    bert = str(small_bert(tmp_path / "own"))
    fetch_bert(bert, tmp_path / "it" / "bert", "it")
    fetch_tokenizer(bert, tmp_path / "it" / "tokenizer", "it")
    states = note_states(tmp_path / "early.parquet", tmp_path / "it", torch.device("cpu"))
    model, tokenizer = AutoModel.from_pretrained(bert), AutoTokenizer.from_pretrained(bert)
    outputs = (model(**tokenizer(text, return_tensors="pt")) for text in ("In time", "Second sentence"))
    vectors = np.array([output.last_hidden_state[0].mean(dim=0).tolist() for output in outputs])
    assert states["admission_id"].to_list() == [1, 2]
    assert states["state"][0].to_list() == pytest.approx([*vectors.mean(axis=0), *vectors.max(axis=0)], abs=1e-4)
