"""Who died in hospital, and who was dead by hour 24. Stays end at hour 100, at 04:00 on the fifth day."""

import polars as pl
import pytest

from helpers.hospitals import SECOND, event, hospital, personal, prepare, rows_of, stay, write_meds

ANOTHER_DEATH = stay(9, to="DIED")


def flagged(number, flag, start=0, end=100, **rest):
    return stay(number, event(end, f"HOSPITAL_EXPIRE_FLAG//{flag}"), start=start, end=end, **rest)


def death(patient, hours):
    return personal(patient, hours, "MEDS_DEATH")


def date_of_death(patient, day):
    return death(patient, 24 * day - SECOND)


def attrition(data, step, column="admissions"):
    return data.cohort.attrition.filter(pl.col("step").str.contains(step))[column].item()


def test_the_dead_are_left_out_and_counted_unless_the_published_protocol_is_chosen(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, to="DIED"),
        death(1, 24),
        stay(2, to="DIED"),
        death(2, 24 + SECOND),
        stay(3, to="DIED"),
        death(3, 100),
        flagged(4, 0, start=101, end=200, patient=3),
    )
    assert (data.labels("mortality"), attrition(data, "Alive at hour 24", "removed")) == ({2: 1, 3: 1}, 2)
    assert prepare(tmp_path / "meds", keep_settled=True).labels("mortality", "paper.yaml") == {1: 1, 2: 1, 3: 1, 4: 0}


@pytest.mark.parametrize("with_ids", [True, False])
def test_the_hospitals_flag_outranks_the_times_and_the_discharge_type(tmp_path, with_ids):
    rows = rows_of(
        flagged(1, 0),
        death(1, 50),
        flagged(2, "false"),
        death(2, 10),
        flagged(3, 1),
        death(3, 500),
        flagged(4, 0, to="DIED"),
        flagged(5, "True"),
    )
    data = prepare(write_meds(tmp_path / "meds", rows if with_ids else rows.with_columns(hadm_id=None)))
    assert data.labels("mortality") == {1: 0, 2: 0, 3: 1, 4: 0, 5: 1}
    assert attrition(data, "against a death dated within the stay") == 2


def test_a_flag_settles_only_its_own_admission(tmp_path):
    around = flagged(2, 0, start=-10, end=300, patient=1), flagged(3, 0, start=500, end=600, patient=1)
    assert hospital(tmp_path, flagged(1, 1), *around).labels("mortality") == {1: 1, 2: 0, 3: 0}


def test_a_discharge_type_outranks_a_date_of_death_but_not_a_time(tmp_path):
    data = hospital(
        tmp_path,
        stay(1),
        date_of_death(1, day=3),
        stay(2, to="UNK"),
        date_of_death(2, day=3),
        stay(3),
        death(3, 60),
        ANOTHER_DEATH,
    )
    assert data.labels("mortality") == {1: 0, 2: 1, 3: 1, 9: 1}


def test_a_placeholder_date_of_death_neither_makes_a_label_nor_excludes_the_stay(tmp_path):
    century = 100 * 365 * 24
    data = hospital(tmp_path, stay(1), death(1, -century), stay(2), death(2, century), ANOTHER_DEATH)
    assert (data.labels("mortality"), attrition(data, "date of death that is ignored")) == ({1: 0, 2: 0, 9: 1}, 1)
