"""`max_patients` keeps a seeded sample of whole patients, and counts the rest."""

from collections import Counter

import polars as pl
import pytest

from helpers.hospitals import event, read_meds, rows_of, stay
from helpers.notes import NO_EVENTS, simulate, table_of
from repbench.io.frames import read_table
from repbench.notes.corpus import write_corpus
from repbench.sources import layout
from repbench.sources.notes.files import locate_notes
from repbench.sources.writer import writing_meds

ROWS = rows_of(*(stay(n, event(2, "LAB//1//x", n)) for n in range(1, 1001)))


def pilot(folder, count, shards=1, seed=0, splits=None):
    with writing_meds(folder, "handmade", shards, seed, max_patients=count) as writer:
        writer.add("test", ROWS)
        writer.given_splits = splits
    return dict(pl.read_parquet(folder / layout.SPLITS_FILE).rows())


def test_a_pilot_has_whole_patients_in_their_usual_splits_and_counts_the_rest(tmp_path):
    everyone, some = pilot(tmp_path / "all", None), pilot(tmp_path / "some", 300, shards=3)
    assert len(some) == 300
    assert some.items() <= everyone.items()
    assert Counter(some.values()) == pytest.approx({"train": 210, "tuning": 30, "held_out": 60}, abs=20)
    kept = read_meds(tmp_path / "some")
    assert kept.equals(read_meds(tmp_path / "all").filter(pl.col("subject_id").is_in(list(some))))
    (count,) = (
        each for each in layout.read_description(tmp_path / "some")["event_counts"] if "pilot" in each["reason"]
    )
    assert (count["events"], count["patients"]) == (len(ROWS) - len(kept), 700)


def test_a_larger_pilot_includes_a_smaller_one_and_the_seed_chooses_both(tmp_path):
    small, large = pilot(tmp_path / "a", 50), pilot(tmp_path / "b", 200, shards=4)
    assert small.keys() < large.keys()
    assert len(small.keys() & pilot(tmp_path / "c", 50, seed=1).keys()) < 10
    assert len(pilot(tmp_path / "d", 5000)) == 1000


def test_a_patient_in_no_split_takes_no_place(tmp_path):
    assert len(pilot(tmp_path / "meds", 80, splits=dict.fromkeys(range(1, 101), "train"))) == 80


@pytest.mark.parametrize("is_table", [True, False])
def test_the_notes_are_limited_too(tmp_path, is_table):
    rows = [{"subject_id": n // 2, "text": f"A note about {'x' * n}."} for n in range(120)]
    source = locate_notes(table_of(tmp_path / "in", rows) if is_table else simulate(tmp_path / "in", 60), NO_EVENTS)
    write_corpus(source.kind, source.files, tmp_path / "corpus", 0, "test", max_patients=25)
    patients, notes = (pl.read_parquet(tmp_path / f"corpus/{name}.parquet") for name in ("patients", "notes"))
    assert set(notes["subject_id"]) == set(patients["subject_id"])
    counts = read_table(tmp_path / "corpus/counts.csv").filter(unit="patients")
    assert (len(patients), counts["count"].sum()) == (25, 60)
