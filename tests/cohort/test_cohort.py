"""Which admissions are in the cohort, and which rows join each."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.hospitals import SECOND, at, event, hospital, personal, prepare, rows_of, stay, write_meds
from repbench.cohort.events import BODY_SLOT
from repbench.cohort.linking import link_by_time
from repbench.errors import RepbenchError
from repbench.sources.splits import hashed_splits


def body_codes(data):
    events = pl.concat(data.shards).filter(slot=BODY_SLOT)
    named = events.with_columns(code=data.codes["code"].gather(events["code"]))
    return dict(named.group_by("admission_id").agg("code").rows())


def test_attrition_counts_each_reason(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(3, "ICU_ADMISSION//MICU")),
        stay(2, end=23),
        stay(3, end=None),
        stay(4, start=50, end=10),
        stay(7, event(90, "HOSPITAL_DISCHARGE//HOME")),
        stay(8),
        stay(10, end=7849 * 365 * 24),
        stay(9),
        stay(9),
        stay(11),
        personal(11, 10, "MEDS_DEATH"),
        splits={8: "external", 9: "held_out"},
    )
    steps = data.cohort.attrition.drop_nulls("removed")
    # Of the nine admissions, none fails the first criterion, and one fails each of the seven others.
    assert steps.select("admissions", "removed").rows() == [(9, 0), *((9 - n, 1) for n in range(1, 8))]
    assert data.cohort.admissions.select("admission_id", "split", "icu").rows() == [
        (1, "train", True),
        (9, "held_out", False),
    ]


def test_an_empty_cohort_is_an_error_that_shows_the_attrition(tmp_path):
    with pytest.raises(RepbenchError, match="Lasting 24 hours or more: 0"):
        hospital(tmp_path, stay(1, end=5))


def test_every_row_is_accounted_for(tmp_path):
    rows = [
        stay(
            1,
            event(1, "LAB//1//x", 1),
            event(1, "LAB//1//x", float("inf")),
            event(None, "LAB//1//x", 1),
            event(-250 * 365 * 24, "LAB//1//x", 1),
            event(1, "PROCEDURE//ICD//9//5491"),
            event(1, "DIAGNOSIS//ICD//9//496"),
            event(1, "ED_OUT"),
        ),
        personal(1, 2, "LAB//1//x"),
        stay(2, event(1, "LAB//1//x", 1), end=3),
        stay(3, event(1, "LAB//1//x", 1), start=50, end=10),
    ]
    data = hospital(tmp_path, *rows)
    assert data.events_by_reason == {
        "describes the patient or the stay": 6,
        "kept": 1,
        "kept: without its value, which is not finite": 1,
        "kept for labels only: in no family": 1,
        "left out: billing code": 2,
        "left out: no time": 1,
        "left out: placeholder time, over a year outside its admission": 1,
        "left out: in no admission": 1,
        "kept for samples only: admission not in the pretraining cohort": 1,
        "left out: admission without usable times, or in no split": 1,
    }
    assert sum(data.events_by_reason.values()) == len(rows_of(*rows))


def test_the_prefix_comes_from_this_admission_and_from_before_the_prediction_time(tmp_path):
    data = hospital(
        tmp_path,
        stay(1, event(0, "INSURANCE//Medicaid"), event(25, "LANGUAGE//French")),
        stay(2, event(500, "INSURANCE//Medicare"), start=500, end=600, patient=1),
        personal(1, None, "GENDER//F"),
        personal(1, -50 * 365.25 * 24, "MEDS_BIRTH"),
    )
    first, second = data.cohort.admissions.select("insurance", "language", "sex", "admission_type", "age").rows()
    assert first == ("Medicaid", "UNK", "F", "URGENT", 50)
    assert second == ("Medicare", "UNK", "F", "URGENT", pytest.approx(50 + 500 / 24 / 365.25))


def test_without_ids_an_event_joins_the_latest_stay_that_has_begun_and_not_ended(tmp_path):
    hours = {"a": -1, "b": 0, "c": 49, "d": 50, "e": 100 + SECOND, "f": 150, "g": 150 + SECOND, "h": 310, "i": 340}
    rows = rows_of(
        stay(1, *(event(hour, f"LAB//{name}") for name, hour in hours.items()), end=100),
        stay(2, start=50, end=150, patient=1),
        stay(3, start=300, end=320, patient=1),
    )
    data = prepare(write_meds(tmp_path / "meds", rows.with_columns(hadm_id=None)))
    assert body_codes(data) == {1: ["LAB//b", "LAB//c"], 2: ["LAB//d", "LAB//e", "LAB//f"], 3: ["LAB//h"]}
    assert (
        data.events_by_reason["left out: in no admission"],
        data.events_by_reason["kept for samples only: admission not in the pretraining cohort"],
    ) == (3, 1)


def test_without_ids_a_stay_never_takes_the_next_ones_discharge(tmp_path):
    rows = rows_of(stay(1, end=None), stay(2, start=500, end=600, patient=1))
    data = prepare(write_meds(tmp_path / "meds", rows.with_columns(hadm_id=None)))
    assert data.labels("los_hours") == {2: 100}


def test_splits_are_70_10_20_and_depend_on_the_id_and_seed_alone():
    ids = np.arange(10_000_000, 10_020_000)
    splits = hashed_splits(ids, seed=0)
    shares = [splits.count(name) / len(ids) for name in ("train", "tuning", "held_out")]
    assert shares == pytest.approx([0.7, 0.1, 0.2], abs=0.01)
    assert hashed_splits(ids[::-7], seed=0) == splits[::-7]
    assert hashed_splits(ids, seed=1) != splits


def noted(data, what):
    return data.cohort.attrition.filter(pl.col("step").str.contains(what))["admissions"].item()


def test_an_id_shared_by_two_patients_is_two_admissions(tmp_path):
    data = hospital(tmp_path, stay(5, event(1, "LAB//a")), stay(5, event(1, "LAB//b"), patient=6), stay(7))
    ids = dict(data.cohort.admissions.select("subject_id", "admission_id").rows())
    assert body_codes(data) == {ids[5]: ["LAB//a"], ids[6]: ["LAB//b"]}
    assert (ids[7], noted(data, "renumbered")) == (7, 2)


def test_overlapping_admissions_are_kept_and_counted(tmp_path):
    spans = {1: (0, 300), 2: (50, 100), 3: (200, 400), 4: (400, 500)}
    data = hospital(tmp_path, *(stay(n, start=start, end=end, patient=1) for n, (start, end) in spans.items()))
    assert (len(data.cohort.admissions), noted(data, "overlapping")) == (4, 3)


def test_a_death_without_a_time_leaves_the_last_stay_unlabelled_unless_its_discharge_says_so(tmp_path):
    stays = stay(1), stay(2, start=500, end=600, patient=1), stay(3, to="DIED")
    data = hospital(tmp_path, *stays, personal(1, None, "MEDS_DEATH"), personal(3, None, "MEDS_DEATH"))
    assert (data.labels("mortality"), noted(data, "death has no time")) == ({1: 0, 3: 1}, 1)


def test_data_that_records_no_death_has_no_mortality_labels(tmp_path):
    assert hospital(tmp_path, stay(1), stay(2)).labels("mortality") == {}


@pytest.mark.parametrize(("rule", "reason", "kept"), [("drop", "left out", 2), ("keep", "kept", 4)])
def test_duplicate_rows_follow_the_sites_rule_and_are_counted(tmp_path, rule, reason, kept):
    rows = stay(1, *[event(1, "LAB//a", 5)] * 3, event(1, "LAB//a", 6))
    data = hospital(tmp_path, rows, coding={"duplicates": rule})
    assert (data.events_by_reason[f"{reason}: repeats another row"], len(body_codes(data)[1])) == (2, kept)


def test_without_ids_an_extract_may_open_with_a_discharge_and_close_with_an_admission(tmp_path):
    stays = stay(1), stay(2, start=200, end=250, patient=1), stay(3, start=400, end=None, patient=1)
    rows = rows_of(personal(1, -50, "HOSPITAL_DISCHARGE//HOME"), *stays)
    assert prepare(write_meds(tmp_path / "meds", rows.with_columns(hadm_id=None))).labels("los_hours") == {
        1: 100,
        2: 50,
    }


@pytest.mark.parametrize(
    ("other", "label", "what"), [("HOME", 1, "counted as dying"), ("DIED", 0, "in the 24 hours after discharge")]
)
def test_a_date_of_death_on_the_day_of_discharge_counts_only_where_discharges_never_say(tmp_path, other, label, what):
    data = hospital(tmp_path, stay(1, end=100), personal(1, 120 - SECOND, "MEDS_DEATH"), stay(2, to=other))
    assert (data.labels("mortality")[1], noted(data, what)) == (label, 1)


def test_died_at_discharge_may_give_the_whole_code(tmp_path):
    data = hospital(tmp_path, stay(1, to="20"), stay(2), coding={"died_at_discharge": ["HOSPITAL_DISCHARGE//20"]})
    assert data.labels("mortality") == {1: 1, 2: 0}


@given(st.lists(st.tuples(st.integers(0, 12), st.none() | st.integers(0, 12)), max_size=7))
def test_linking_by_time_agrees_with_trying_every_stay(spans):
    stays = pl.DataFrame(
        [(1, number, at(start), at(end)) for number, (start, end) in enumerate(spans)],
        {"subject_id": pl.Int64, "admission_id": pl.Int64, "admitted": pl.Datetime, "discharged": pl.Datetime},
        orient="row",
    )
    hours = np.arange(-1, 14, 0.5).tolist()

    def latest_open(hour):
        is_open = [(start, n) for n, (start, end) in enumerate(spans) if start <= hour and (end is None or hour <= end)]
        return max(is_open)[1] if is_open else None

    rows = pl.DataFrame({"subject_id": 1, "time": list(map(at, hours))}, {"subject_id": pl.Int64, "time": pl.Datetime})
    assert link_by_time(rows, stays)["admission_id"].to_list() == list(map(latest_open, hours))


def without_ids(rows, *prefixes):
    return rows.with_columns(hadm_id=pl.when(~pl.col("code").str.contains_any(prefixes)).then("hadm_id"))


@pytest.mark.parametrize(
    ("lacking", "outpatient_lab"),
    [(["VITAL"], []), (["VITAL", "ICU"], []), (["VITAL", "DISCHARGE"], []), (["HOSPITAL"], ["LAB//outpatient"])],
)
def test_a_family_that_never_has_an_id_joins_by_time(tmp_path, lacking, outpatient_lab):
    first = stay(1, event(1, "LAB//a"), event(2, "VITAL//b"), event(3, "ICU_ADMISSION//X"), event(150, "VITAL//c"))
    second = stay(2, event(201, "VITAL//d"), event(301, "VITAL//e", began=299), start=200, end=300, patient=1)
    rows = without_ids(rows_of(first, second, personal(1, 4, "LAB//outpatient")), *lacking)
    data = prepare(write_meds(tmp_path / "meds", rows))
    assert body_codes(data) == {
        1: ["LAB//a", "VITAL//b", "ICU_ADMISSION//X", *outpatient_lab],
        2: ["VITAL//d", "VITAL//e"],
    }
    assert data.cohort.admissions["icu"].to_list() == [True, False]
