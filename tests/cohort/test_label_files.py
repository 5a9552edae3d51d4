from pathlib import Path

import meds
import polars as pl
import pytest

from helpers.hospitals import SECOND, at, hospital, plan, stay
from helpers.text_forms import TEXT_FORMS, encoding_of
from repbench.cohort.label_files import match_labels
from repbench.errors import RepbenchError
from repbench.sources.clock import Clock
from repbench.sources.label_files import label_files, read_labels

TEXT = """\
subject_id,prediction_time,boolean_value,float_value
1,2150-01-02 00:00:00,True,0.1
2,2150-01-03 00:00:00,0,12.5
"""


def read(path, column="boolean_value", encoding="utf-8"):
    return read_labels(label_files(path, column, encoding), column, path.parent, Clock(), encoding).rows()


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_label_file_as_people_save_it(tmp_path, form):
    (tmp_path / "labels.csv").write_bytes(TEXT_FORMS[form](TEXT))
    assert read(tmp_path / "labels.csv", encoding=encoding_of(form)) == [(1, at(24), 1), (2, at(48), 0)]
    assert read(tmp_path / "labels.csv", "float_value", encoding_of(form)) == [(1, at(24), 0.1), (2, at(48), 12.5)]


def test_a_folder_of_shards_in_the_meds_label_schema(tmp_path):
    (tmp_path / "task" / "train").mkdir(parents=True)
    for patient, name in ((1, "held_out.parquet"), (2, "train/0.parquet")):
        frame = pl.DataFrame({"subject_id": [patient], "prediction_time": [at(24)], "boolean_value": [patient == 1]})
        meds.LabelSchema.validate(frame.to_arrow())
        frame.write_parquet(tmp_path / "task" / name)
    assert read(tmp_path / "task") == [(1, at(24), 1), (2, at(24), 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("True", "2"), "boolean_value holds a value that is not true or false"),
        (TEXT.replace("True", "").replace(",0,", ",,"), "has no labels in boolean_value"),
        (TEXT.replace("boolean_value", "label"), "has no labels in boolean_value"),
        (TEXT.replace("prediction_time", "time"), "has no column prediction_time"),
    ],
)
def test_a_bad_label_file(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(RepbenchError, match=rf"labels\.csv.* {message}"):
        read(tmp_path / "labels.csv")


def test_a_missing_label_file_stops_the_run_at_once():
    with pytest.raises(RepbenchError, match=r"nowhere\.csv is neither a label file nor a folder"):
        plan(outcomes={"mine": {"kind": "labels", "file": str(Path("nowhere.csv"))}})


def matched(tmp_path, *labels):
    cohort = hospital(tmp_path, *map(stay, range(1, 6)), stay(6, start=500, end=600, patient=1)).cohort
    frame = pl.DataFrame([(n, at(hour), v) for n, hour, v in labels], ["subject_id", "time", "value"], orient="row")
    found, left_out = match_labels(frame, cohort.stays, cohort.admissions, 24, "mine.csv")
    return dict(found.rows()), {reason: len(patients) for reason, patients in left_out.items()}


def test_an_admission_takes_its_first_label_from_the_cut_on(tmp_path):
    found, left_out = matched(
        tmp_path,
        *[(1, 24, 1.0), (1, 30, 0.0), (1, 550, 0.0), (1, 300, 1.0)],
        *[(2, 24 - SECOND, 1.0), (3, 50, 1.0), (3, 50, 0.0), (4, 100, 1.0), (4, 100, 1.0)],
        *[(5, 50, None), (5, None, 1.0), (9, 50, 1.0)],
    )
    assert found == {1: 1, 6: 0, 4: 1}
    assert left_out == {
        "incomplete": 2,
        "in no admission of the cohort": 2,
        "predicted before the cut": 1,
        "after the admission's first": 1,
        "in conflict": 2,
        "repeated": 1,
    }


def test_labels_that_match_nothing_are_an_error(tmp_path):
    with pytest.raises(RepbenchError, match=r"No label in mine\.csv can be used \(1 predicted before the cut\)"):
        matched(tmp_path, (1, 0, 1.0))
