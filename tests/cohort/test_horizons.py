"""Outcomes with a horizon, at discharge, and from a patient's own baseline. Each case is worked by hand."""

from dataclasses import replace

import polars as pl
import pytest

from helpers.hospitals import SECOND, at, config, event, hospital, personal, stay
from repbench.cohort.events import microseconds
from repbench.config.settings import Settings
from repbench.errors import RepbenchError

K, CREATININE, VENTILATION = "LAB//50971//mEq/L", "LAB//50912//mg/dL", "PROCEDURE//225792"
AKI = {"kind": "rise", "concept": "creatinine", "by": 0.3, "times": 1.5}


def labels(data, **outcome):
    return data.labels("it", outcomes={"it": outcome})


def test_a_horizon_ends_exactly_and_leaving_alive_is_negative(tmp_path):
    dying = stay(1, end=72, to="DIED"), stay(2, end=72 + SECOND, to="DIED")
    at_home = stay(3, end=30), personal(3, 60, "MEDS_DEATH")
    body_moved_late = stay(4, end=90, to="DIED"), personal(4, 70, "MEDS_DEATH")
    data = hospital(tmp_path, *dying, *at_home, *body_moved_late)
    assert labels(data, kind="death", horizon_hours=48) == {1: 1, 2: 0, 3: 0, 4: 1}
    assert labels(data, kind="death", horizon_hours=48, anywhere=True) == {1: 1, 2: 0, 3: 1, 4: 1}


def test_one_horizon_for_all_bounds_onsets_thresholds_and_extremes_but_not_stays(tmp_path):
    soon = stay(1, event(30, VENTILATION), event(36, K, 7), event(37, K, 8))
    later = stay(2, event(37, VENTILATION), event(30, K, 4), event(37, K, 7))
    data = hospital(tmp_path, soon, later, stay(3, event(37, K, 4)), stay(4, end=25))
    found = {
        name: data.labels(name, horizon_hours=12) for name in ("imv", "hyperkalemia", "peak_potassium", "los_hours")
    }
    assert found == {
        "imv": {1: 1, 2: 0, 3: 0, 4: 0},
        "hyperkalemia": {1: 1, 2: 0, 4: 0},
        "peak_potassium": {1: 7, 2: 4},
        "los_hours": {1: 100, 2: 100, 3: 100, 4: 25},
    }
    assert data.labels("imv", horizon_hours=12, outcomes={"imv": {"horizon_hours": 13}})[2] == 1


def test_each_hour_of_an_admission_has_its_own_label(tmp_path):
    data = hospital(tmp_path, stay(1, event(10, K, 6), event(30, K, 7), event(50, K, 4)))
    found = data.sampled(observation_hours=[6, 24, 48]).labelled(horizon_hours=12).labels
    assert found.filter(outcome="peak_potassium")["value"].to_list() == [6, 7, 4]
    assert found.filter(outcome="hyperkalemia").select("prediction_time", "value").rows() == [(at(6), 0), (at(24), 1)]


def test_a_horizon_past_the_end_of_the_data_censors_whatever_the_label(tmp_path):
    in_time = stay(1, end=30, to="DIED"), stay(2, end=None), stay(3, end=None), personal(3, 50, "MEDS_DEATH")
    too_late = stay(4, start=1, end=30, to="DIED"), stay(5, start=1, end=30), stay(6, start=1, end=None)
    data = hospital(tmp_path, *in_time, *too_late).sampled(data_end=at(72))
    outcome = {"kind": "death", "horizon_hours": 48}
    assert labels(data, **outcome) == {1: 1, 2: 0, 3: 1}
    note = data.labelled(outcomes={"it": outcome}).summary.filter(outcome="it")["note"].item()
    assert note.startswith("3 left out of the samples")
    # Without a horizon, a label looks as far as the discharge.
    assert data.labels("mortality") == {1: 1, 4: 1, 5: 0}


def test_a_long_stay_is_censored_by_its_threshold_and_not_by_its_length(tmp_path):
    recent = stay(4, start=400, end=450), stay(5, start=400, end=None)
    lost_discharge = stay(6, end=None), stay(7, start=200, end=230, patient=6)
    data = hospital(tmp_path, stay(1), stay(2, end=200), stay(3, end=None), *recent, *lost_discharge)
    assert data.sampled(data_end=at(500)).labels("long_stay") == {1: 0, 2: 1, 3: 1, 7: 0}


def test_a_discharge_as_dead_decides_no_later_admission(tmp_path):
    data = hospital(tmp_path, stay(1, to="DIED"), stay(2, start=1000, end=2000, to="DIED", patient=1))
    assert labels(data, kind="death", horizon_hours=100) == {1: 1, 2: 0}


def test_a_placeholder_discharge_does_not_keep_a_patient_in_hospital(tmp_path):
    stays = stay(1, end=10**6), stay(2, start=500, end=600, patient=1), stay(3, start=700, end=800, patient=1)
    assert labels(hospital(tmp_path, *stays).sampled(at_discharge=True), kind="readmission", horizon_hours=720) == {
        2: 1,
        3: 0,
    }


def test_a_horizon_past_the_end_of_the_records_censors_events_but_not_deaths(tmp_path):
    stays = stay(1, event(30, VENTILATION), end=50, to="DIED"), stay(2)
    data = hospital(tmp_path, *stays, coding={"record_hours": 48})
    assert (data.labels("imv", horizon_hours=24), data.labels("imv", horizon_hours=25)) == ({1: 1, 2: 0}, {})
    assert data.labels("mortality", horizon_hours=72) == {1: 1, 2: 0}


def test_readmission_counts_from_the_discharge_of_those_who_went_home(tmp_path):
    def again(number, start):
        return stay(number), stay(10 + number, start=start, end=start + 5, patient=number)

    stays = *again(1, 820), *again(2, 820 + SECOND), *again(3, 100), *again(4, 98), stay(5, to="DIED")
    data = hospital(tmp_path, *stays).sampled(at_discharge=True)
    assert labels(data, kind="readmission", horizon_hours=720) == {1: 1, 2: 0, 11: 0, 12: 0, 13: 0, 14: 0}


def test_death_after_discharge_counts_one_in_a_later_admission(tmp_path):
    later = stay(1), stay(11, start=200, end=300, to="DIED", patient=1)
    stays = *later, stay(2), personal(2, 820, "MEDS_DEATH"), stay(3), personal(3, 821, "MEDS_DEATH"), stay(4)
    untimed = stay(5, event(100, "HOSPITAL_EXPIRE_FLAG//0")), personal(5, None, "MEDS_DEATH")
    data = hospital(tmp_path, *stays, *untimed).sampled(at_discharge=True)
    assert labels(data, kind="death", anywhere=True, at="discharge", horizon_hours=720) == {1: 1, 2: 1, 3: 0, 4: 0}


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [({"kind": "death", "anywhere": True}, "records no death after"), ({"kind": "readmission"}, "second admission")],
)
def test_what_the_data_never_records_is_not_taken_for_negative(tmp_path, outcome, cause):
    data = hospital(tmp_path, stay(1), stay(2, to="DIED"), personal(2, 100, "MEDS_DEATH")).sampled(at_discharge=True)
    row = data.labelled(outcomes={"it": outcome | {"horizon_hours": 720}}).summary.row(-1, named=True)
    assert (row["eligible"], cause in row["note"]) == (0, True)


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ([1.0], [1.3], 1),
        ([1.0], [1.29], 0),
        ([0.4], [0.6], 1),
        ([4.0, 3.0], [3.3], 1),
        ([2.0], [1.0, 2.0], 0),
        ([1.0, 1.3], [2.0], None),
        ([], [1.0, 3.0], None),
        ([1.0], [], None),
    ],
)
def test_a_rise_is_from_the_lowest_early_value_of_those_who_have_not_had_one(tmp_path, early, late, expected):
    values = [event(start + n, CREATININE, x) for start, part in ((1, early), (30, late)) for n, x in enumerate(part)]
    assert labels(hospital(tmp_path, stay(1, *values)), **AKI).get(1) == expected


def test_who_is_at_risk_is_told_without_the_future(simulated):
    rules = {"aki": AKI}
    whole = simulated.labeller(outcomes=rules)
    early = replace(whole, shards=[shard.filter(pl.col("onset") <= microseconds(24)) for shard in simulated.shards])
    labelled = whole.tables().labels
    for name in ("imv", "long_icu_stay", "hypotension", "aki"):
        at_risk = set(whole.at_risk(whole.outcomes[name]))
        assert at_risk == set(early.at_risk(early.outcomes[name]))
        assert set() < set(labelled.filter(outcome=name)["sample_id"]) <= at_risk < set(simulated.samples["sample_id"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outcomes": {"it": {"kind": "readmission"}}}, "needs horizon_hours"),
        ({"outcomes": {"it": {"kind": "death", "at": "discharge"}}}, "Add anywhere: true"),
        ({"outcomes": {"it": {"kind": "rise", "concept": "creatinine"}}}, "needs by, times or both"),
        ({"outcomes": {"los_hours": {"horizon_hours": 5}}}, "takes no horizon_hours"),
        ({"observation_hours": [24, 24]}, "listed 2 times"),
        ({"observation_hours": [12, 24], "notes_with_events": True}, "Give one observation_hours"),
        ({"data_end": 2024}, "give a date"),
    ],
)
def test_a_setting_that_means_nothing_is_refused(changes, message):
    with pytest.raises(RepbenchError, match=message):
        Settings.parse(config(**changes), "config")
