"""Which samples of new data an export scores."""

import polars as pl
import pytest

from helpers.hospitals import at, event, personal, rows_of, site, stay, write_meds
from repbench.cohort.samples import Sampling
from repbench.export.new_data import NewData

LAB = "LAB//1//u"


def new_data(tmp_path, *parts):
    return NewData(write_meds(tmp_path / "meds", rows_of(*parts)), site(), tmp_path)


def test_an_open_admission_is_scored_only_at_hours_that_are_known_to_have_passed(tmp_path):
    open_stays = stay(1, event(24, LAB, 1), end=None), stay(2, event(13, LAB, 1), end=None), stay(3, end=None)
    new = new_data(tmp_path, *open_stays, stay(4, event(9000, LAB, 1), end=20))
    with pytest.warns(UserWarning, match="1 of 4 admissions are not in the arm's cohort.*as_of"):
        samples = new.samples_at_hours(Sampling([12, 24]), "all")
    assert samples.select("admission_id", "hours").rows() == [(1, 12), (1, 24), (2, 12), (4, 12)]
    assert len(new.samples_at_hours(Sampling([12, 24], data_end=at(24)), "all")) == 7


def test_a_given_time_counts_as_an_hour_of_training_if_it_is_among_them_and_the_patient_is_alive(tmp_path):
    new = new_data(tmp_path, stay(1, end=None), stay(2, end=30, to="DIED"), personal(2, 15, "MEDS_DEATH"))
    times = [(1, at(6)), (1, at(18)), (1, at(30)), (1, at(50)), (2, at(18)), (9, at(18))]
    pl.DataFrame(times, ["subject_id", "prediction_time"], orient="row").write_csv(path := tmp_path / "times.csv")
    with pytest.warns(UserWarning, match="2 of the 6 prediction times"):
        samples = new.samples_at_times(path, "utf-8", Sampling([12, 24], data_end=at(40)), "all")
    assert samples.select("admission_id", "hours").rows() == [(1, None), (1, 18), (1, None), (2, None)]
