"""Labels worked by hand, with values on every boundary. The prediction time is at hour 24."""

import pytest

from helpers.hospitals import SECOND, event, hospital, personal, prepare, stay

POTASSIUM, SODIUM = "LAB//50971//mEq/L", "LAB//50983//mEq/L"
HEART_RATE, SBP, DBP, MAP = "VITAL//220045//bpm", "VITAL//220179//mmHg", "VITAL//220180//mmHg", "VITAL//220052//mmHg"
ICU_IN, ICU_OUT = "ICU_ADMISSION//MICU", "ICU_DISCHARGE//MICU"


@pytest.mark.parametrize(
    ("outcome", "code", "last_negative", "first_positive"),
    [
        ("hyperkalemia", POTASSIUM, 6.49, 6.5),
        ("hyperkalemia", "LAB//50822//mEq/L", 6.49, 6.5),
        ("severe_hypokalemia", POTASSIUM, 2.5, 2.49),
        ("severe_anemia", "LAB//51222//g/dL", 7, 6.99),
        ("hypoglycemia", "LAB//50931//mg/dL", 54, 53.9),
        ("profound_hyponatremia", SODIUM, 120, 119.9),
        ("severe_hypernatremia", "LAB//52623//mEq/L", 159.9, 160),
        ("tachycardia", HEART_RATE, 129.9, 130),
        ("severe_hypertension", SBP, 179.9, 180),
        ("severe_hypertension", DBP, 119.9, 120),
        ("hypotension", MAP, 65, 64.9),
        ("hypotension", SBP, 90, 89.9),
    ],
)
def test_threshold_at_its_boundary(tmp_path, outcome, code, last_negative, first_positive):
    others = stay(3, event(1, SBP, 120), event(1, DBP, 80), event(1, MAP, 80))
    data = hospital(tmp_path, stay(1, event(30, code, last_negative)), stay(2, event(30, code, first_positive)), others)
    assert data.labels(outcome) == {1: 0, 2: 1}


def test_threshold_needs_a_late_value_and_no_early_crossing(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(24, POTASSIUM, 6.5), event(30, POTASSIUM, 4)),
        stay(2, event(24 + SECOND, POTASSIUM, 6.5)),
        stay(3, event(24, POTASSIUM, 4)),
        stay(4, event(-2, POTASSIUM, 7), event(30, POTASSIUM, 7)),
        stay(5, event(30, POTASSIUM)),
        stay(6, event(25, POTASSIUM, 7, began=23)),
        stay(7, event(30, POTASSIUM, float("inf"))),
    )
    assert data.labels("hyperkalemia") == {2: 1, 6: 1}
    counts = data.labelled().summary.filter(outcome="hyperkalemia")
    assert counts.select("eligible", "positive", "left_out_early", "left_out_unmeasured").rows() == [(2, 2, 2, 3)]


def test_a_threshold_is_compared_at_the_precision_of_the_values(tmp_path):
    data = hospital(tmp_path, stay(1, event(30, POTASSIUM, 5.1)), stay(2, event(30, POTASSIUM, 5.0)))
    outcomes = {"high": {"kind": "threshold", "any_of": ["potassium >= 5.1"]}}
    assert data.labels("high", outcomes=outcomes) == {1: 1, 2: 0}


def test_either_of_two_conditions_counts_early_and_late(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(5, MAP, 60), event(30, SBP, 120)),
        stay(2, event(30, MAP, 70), event(31, SBP, 85)),
        stay(3, event(30, MAP, 70)),
    )
    assert data.labels("hypotension") == {2: 1, 3: 0}


def test_extrema_use_late_plausible_values_only(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(24, POTASSIUM, 9), event(25, POTASSIUM, 5.1), event(101, "LAB//50822//mEq/L", 3.3)),
        stay(2, event(30, HEART_RATE, 300), event(31, HEART_RATE, 300.5)),
        stay(3, event(30, HEART_RATE, 20)),
        stay(4, event(30, HEART_RATE, 19.5)),
        stay(5, event(2, MAP, 9.5), event(30, MAP, 250), event(30, SBP, 19)),
        stay(6, event(30, MAP, 10)),
        stay(7, event(30, MAP, 251), event(1, SBP, 120)),
    )
    assert (data.labels("peak_potassium"), data.labels("min_potassium")) == ({1: 5.1}, {1: 3.3})
    assert data.labels("max_heart_rate") == {2: 300, 3: 20}
    assert data.labels("hypotension") == {5: 0, 6: 1}
    assert data.labelled().summary.filter(outcome="max_heart_rate")["implausible_values"].item() == 2


def test_an_onset_is_dated_by_when_it_began(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(60, "PROCEDURE//225792", began=24)),
        stay(2, event(60, "PROCEDURE//224385", began=24 + SECOND)),
        stay(3),
        stay(4, event(60, "PROCEDURE_END//225792", began=60)),
    )
    assert data.labels("imv") == {2: 1, 3: 0, 4: 0}
    assert data.labels("imv", "paper.yaml") == {1: 1, 2: 1, 3: 0, 4: 0}


def test_an_onset_that_the_data_never_records_has_no_labels(tmp_path):
    data = hospital(tmp_path, stay(1), stay(2))
    assert data.labels("imv") == {}
    assert "ventilation" in data.labelled().summary.filter(outcome="imv")["note"].item()


def test_durations_are_exact(tmp_path):
    data = hospital(
        tmp_path, stay(1, end=168), stay(2, end=168 + SECOND), stay(3, end=24 + SECOND), stay(4, end=24 - SECOND)
    )
    assert data.labels("long_stay") == {1: 0, 2: 1, 3: 0}
    assert data.labels("los_hours") == pytest.approx({1: 168, 2: 168 + SECOND, 3: 24 + SECOND}, abs=1e-9)


def test_icu_stays_are_summed(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(24, ICU_IN), event(72, ICU_OUT)),
        stay(2, event(23, ICU_IN), event(43, ICU_OUT), event(50, ICU_IN), event(78 + SECOND, ICU_OUT)),
        stay(3, event(2, ICU_IN)),
        stay(4),
        stay(5, event(24 + SECOND, ICU_IN)),
    )
    assert data.labels("long_icu_stay") == {1: 0, 2: 1}
    assert data.labels("icu_admission") == {4: 0, 5: 1}


def test_mortality(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, to="DIED"),
        stay(2, to="Patient Expired"),
        stay(3),
        personal(3, 100, "MEDS_DEATH"),
        stay(4, to="HOSPICE"),
        personal(4, 100 + SECOND, "MEDS_DEATH"),
        stay(5),
        stay(6, start=200, end=300, patient=5),
        personal(5, 250, "MEDS_DEATH"),
    )
    assert data.labels("mortality") == {1: 1, 2: 1, 3: 1, 4: 0, 5: 0, 6: 1}


def test_osmolality_is_bnp_only_in_the_published_protocol(tmp_path):
    data = hospital(
        tmp_path, stay(1, event(30, "LAB//50963//pg/mL", 90)), stay(2, event(30, "LAB//50964//mOsm/kg", 290))
    )
    assert data.labels("peak_bnp") == {1: 90}
    assert data.labels("peak_bnp", "paper.yaml") == {1: 90, 2: 290}


def test_the_prediction_time_follows_observation_hours(tmp_path):
    data = hospital(tmp_path, stay(1, event(48, SODIUM, 150), event(49, SODIUM, 140)), stay(2, end=47), hours=48)
    assert data.labels("max_sodium") == {1: 140}
    assert data.labels("long_stay") == {1: 0}


def test_a_stay_that_has_ended_or_passed_its_threshold_by_the_prediction_time_gets_no_label(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(1, ICU_IN), event(72, ICU_OUT)),  # Ends at the prediction time.
        stay(2, event(24, ICU_IN), event(73, ICU_OUT)),  # 48 hours by then, and still there.
        stay(3, event(24 + SECOND, ICU_IN), event(73, ICU_OUT)),
        stay(4, event(72, ICU_IN), event(80, ICU_OUT)),
        stay(5, event(72 + SECOND, ICU_IN), event(130, ICU_OUT), end=140),  # Arrives later.
        stay(6, event(0, ICU_IN), event(47, ICU_OUT), event(70, ICU_IN), event(73, ICU_OUT)),
        stay(7, event(0, ICU_IN), event(5, ICU_OUT), event(80, ICU_IN), event(90, ICU_OUT)),  # On the ward then.
        stay(8, end=72, to="DIED"),
        stay(9, end=72),
        stay(10, to="DIED"),
        hours=72,
    )
    assert data.labels("long_icu_stay") == {3: 1, 4: 0}
    assert data.labelled().summary.filter(outcome="long_icu_stay")["left_out_early"].item() == 6
    assert data.labels("short", outcomes={"short": {"kind": "stay", "over_hours": 72}}) == {}
    assert set(data.labels("los_hours")) == set(data.labels("mortality")) == {1, 2, 3, 4, 5, 6, 7, 10}
    published = prepare(tmp_path / "meds", hours=72, keep_settled=True)
    assert published.labels("long_icu_stay", "paper.yaml") == {1: 1, 2: 1, 3: 1, 4: 0, 5: 1, 6: 1, 7: 0}
    assert published.labels("los_hours", "paper.yaml")[9] == 72


def test_the_icu_cohort_is_those_who_have_arrived_by_the_prediction_time(tmp_path):
    arrivals = {1: 24, 2: 24 + SECOND, 3: -1, 4: -200 * 24}
    data = hospital(tmp_path, *(stay(n, event(hour, ICU_IN)) for n, hour in arrivals.items()))
    assert data.cohort.admissions["icu"].to_list() == [True, False, True, False]
    assert prepare(tmp_path / "meds", keep_settled=True).cohort.admissions["icu"].to_list() == [True, True, True, False]


def test_a_time_far_outside_the_stay_neither_makes_a_label_nor_excludes_the_stay(tmp_path):
    month, century, ventilation = 30 * 24, 100 * 365 * 24, "PROCEDURE//225792"
    data = hospital(
        tmp_path,
        stay(1, event(30, POTASSIUM, 4), event(month, POTASSIUM, 7), event(month, ventilation)),
        stay(2, event(30, POTASSIUM, 4), event(-month, POTASSIUM, 7), event(-month, ventilation)),
        stay(3, event(30, POTASSIUM, 4), event(31, POTASSIUM, 7, began=-month)),
        stay(4, event(100 + 72, POTASSIUM, 7), event(60, ventilation, began=-century)),
        stay(5, event(-72, POTASSIUM, 7), event(30, POTASSIUM, 4), event(10, ventilation, began=century)),
    )
    assert data.labels("hyperkalemia") == {1: 0, 2: 0, 3: 0, 4: 1}
    assert data.labels("imv") == {1: 0, 2: 0, 3: 0, 4: 1}
    assert data.labelled().summary.filter(outcome="hyperkalemia")["events_outside_stay"].item() == 3


@pytest.mark.parametrize(
    ("outcome", "row"),
    [
        ("vasopressor", event(30, "INFUSION_START//229630", 1)),
        ("vasopressor", event(30, "INFUSION_START//229632", 1)),
        ("hypotension", event(30, "VITAL//225312//mmHg", 50)),
    ],
)
def test_the_items_that_the_paper_lacks_count_unless_its_protocol_is_chosen(tmp_path, outcome, row):
    normal = event(30, MAP, 80), event(30, SBP, 120)
    data = hospital(tmp_path, stay(1, row, *normal), stay(2, event(1, "INFUSION_START//221906", 1)))
    assert (data.labels(outcome), data.labels(outcome, "paper.yaml")) == ({1: 1}, {1: 0})
