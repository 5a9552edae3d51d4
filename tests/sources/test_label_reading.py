"""Label files as people save them give the right values, or the cause."""

from datetime import datetime
from pathlib import Path

import meds
import polars as pl
import pytest

from helpers.hospitals import at, plan
from helpers.text_forms import TEXT_FORMS, encoding_of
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


def labels(tmp_path, *values, header="subject_id;prediction_time;float_value", time="2150-01-02 08:00:00"):
    (tmp_path / "labels.csv").write_text("\n".join([header, *(f"{n};{time};{v}" for n, v in enumerate(values))]))
    return read_labels(label_files(tmp_path, "float_value"), "float_value", tmp_path, Clock())


@pytest.mark.parametrize("values", [("7.000", "0,25"), ("7.000", "950"), ("7,000", "0.25")])
def test_a_mark_that_may_group_thousands_is_refused(tmp_path, values):
    with pytest.raises(RepbenchError, match=r"labels\.csv: the column float_value holds a number that is ambiguous"):
        labels(tmp_path, *values)


@pytest.mark.parametrize("values", [("7.125", "0.25"), ("7,125", "0,25"), ("7.1250", "0,25")])
def test_a_mark_that_is_surely_decimal_is_read(tmp_path, values):
    assert labels(tmp_path, *values)["value"].to_list() == [7.125, 0.25]


@pytest.mark.parametrize("time", ["03:15:00 -04:00", "03:15 -0400", "07:15:00UTC", "07:15:00 Z", "09:15:00.0 +02"])
def test_an_offset_may_follow_a_space_in_labels_of_meds_0_3(tmp_path, time):
    found = labels(tmp_path, 1, header="patient_id;prediction_time;float_value", time=f"2150-06-01 {time}")
    assert found.rows() == [(0, datetime(2150, 6, 1, 7, 15), 1)]


def test_a_copied_label_file_is_refused(tmp_path):
    labels(tmp_path, 1, 2).rename({"time": "prediction_time", "value": "float_value"}).write_parquet(
        tmp_path / "a.parquet"
    )
    with pytest.raises(RepbenchError, match=r"labels\.csv is a copy of rows in .*a\.parquet"):
        labels(tmp_path, 1, 2)
