"""Matching a user's labels to admissions."""

import polars as pl
import pytest

from helpers.hospitals import SECOND, at, hospital, stay
from repbench.cohort.label_files import match_labels
from repbench.errors import RepbenchError


def matched(tmp_path, *labels):
    cohort = hospital(tmp_path, *map(stay, range(1, 6)), stay(6, start=500, end=600, patient=1)).cohort
    frame = pl.DataFrame([(n, at(hour), v) for n, hour, v in labels], ["subject_id", "time", "value"], orient="row")
    found, left_out = match_labels(frame, cohort.stays, cohort.admissions, 24, "mine.csv")
    return dict(found.rows()), {count.reason: count.rows for count in left_out.nonzero()}


def test_an_admission_takes_its_first_label_from_the_prediction_time_on(tmp_path):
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
        "predicted before the prediction time": 1,
        "after the admission's first": 1,
        "in conflict": 2,
        "repeated": 1,
    }


def test_labels_that_match_nothing_are_an_error(tmp_path):
    with pytest.raises(
        RepbenchError, match=r"No label in mine\.csv can be used \(1 predicted before the prediction time\)"
    ):
        matched(tmp_path, (1, 0, 1.0))
