"""Samples: which there are, and what each may read."""

from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.hospitals import SECOND, at, event, hospital, personal, spelled, stay
from repbench.cohort import sample_events
from repbench.cohort.events import BODY_SLOT
from repbench.cohort.samples import count_samples
from repbench.config.arms import Tokenization
from repbench.errors import RepbenchError

K = "LAB//50971//mEq/L"


def moments(data):
    hours = (pl.col("prediction_time") - at(0)) / timedelta(hours=1)
    return data.samples.select("subject_id", "admission_id", hours).rows()


def test_an_admission_has_a_sample_at_each_hour_that_it_lasts_alive(tmp_path):
    dead_at_20 = stay(3, end=78, to="DIED"), personal(3, 20, "MEDS_DEATH")
    data = hospital(tmp_path, stay(1), stay(2, end=12), *dead_at_20).sampled(observation_hours=[6, 12, 48])
    assert moments(data) == [(1, 1, 6), (1, 1, 12), (1, 1, 48), (2, 2, 6), (2, 2, 12), (3, 3, 6), (3, 3, 12)]
    assert data.cohort.admissions["admission_id"].to_list() == [1]


def test_a_stay_too_short_to_pretrain_on_keeps_its_events_for_its_samples(tmp_path):
    data = hospital(tmp_path, stay(1, event(1, K, 4)), stay(2, event(1, K, 9), end=12)).sampled(observation_hours=[6])
    tokenizer = data.fit(bins=2, time_tokens=False)
    assert (data.timelines(tokenizer).ids.tolist(), tokenizer.breakpoints[K]) == ([1], [4])
    assert spelled(tokenizer, data.early(tokenizer)[1])[-2:] == [K, "[Q1]"]


def test_an_open_admission_has_samples_only_as_far_as_the_stated_end_of_the_data(tmp_path):
    data = hospital(tmp_path, stay(1), stay(2, start=200, end=None)).sampled(observation_hours=[12, 24])
    assert moments(data) == [(1, 1, 12), (1, 1, 24)]
    assert moments(data.sampled(data_end=at(212)))[2:] == [(2, 2, 212)]


def test_the_prefix_and_the_icu_cohort_are_those_of_each_prediction_time(tmp_path):
    events = event(0, "INSURANCE//None"), event(20, "INSURANCE//Medicare"), event(20, "ICU_ADMISSION//MICU")
    data = hospital(tmp_path, stay(1, *events)).sampled(observation_hours=[12, 24])
    assert data.samples.select("insurance", "icu").rows() == [("None", False), ("Medicare", True)]


def test_outside_an_admission_a_patient_is_described_by_earlier_ones_and_not_by_later_ones(tmp_path):
    stays = (
        stay(1, event(0, "INSURANCE//Private")),
        stay(2, event(900, "INSURANCE//Medicare"), start=900, end=990, patient=1),
    )
    born = personal(1, 500 - 40 * 365.25 * 24, "MEDS_BIRTH")
    data = hospital(tmp_path, *stays, born).with_label_file((1, 500, 1))
    assert data.samples.select("admission_id", "insurance", "admission_type", "age").row(-1) == (
        None,
        "Private",
        "UNK",
        40,
    )


def test_every_row_of_a_label_file_is_scored_at_its_own_time(tmp_path):
    data = hospital(tmp_path, *map(stay, range(1, 6)), stay(6, start=500, end=600, patient=1)).with_label_file(
        *[(1, 2, 1), (1, 24, 0), (1, 30, 1), (1, 300, 0), (1, 550, 1), (2, 100, 0)],
        *[(3, 50, 1), (3, 50, 0), (4, 70, 1), (4, 70, 1), (5, 50, None), (5, None, 1), (9, 50, 1)],
    )
    labelled = data.labelled(outcomes={"mine": {"kind": "labels", "file": "mine.csv"}})
    found = labelled.labels.filter(outcome="mine").select("subject_id", "admission_id", "prediction_time", "value")
    expected = [
        (1, 1, 2, 1),
        (1, 1, 24, 0),
        (1, 1, 30, 1),
        (2, 2, 100, 0),
        (4, 4, 70, 1),
        (1, 6, 550, 1),
        (1, None, 300, 0),
    ]
    assert found.rows() == [(patient, admission, at(hour), value) for patient, admission, hour, value in expected]
    left_out = {count.reason: count.rows for count in data.given["mine"][1].nonzero()}
    assert list(left_out.values()) == [2, 1, 2, 1]
    # The label at hour 24 shares the sample that is there anyway, and no other outcome is labelled at the file's times.
    assert count_samples(data.samples).select("samples", "outside").rows() == [(6, 0), (6, 1), (12, 1)]
    assert len(labelled.labels.filter(outcome="los_hours")) == 6


def test_an_admission_that_lost_its_discharge_holds_no_label_after_the_next_one_or_a_year(tmp_path):
    data = hospital(tmp_path, stay(1, end=None), stay(3, start=500, end=600, patient=1), stay(2, end=None))
    labels = data.with_label_file((1, 499, 0), (1, 700, 0), (2, 8000, 0), (2, 9000, 0)).given["mine"][0]
    assert labels["admission_id"].to_list() == [1, None, 2, None]


def test_labels_that_match_no_patient_are_an_error(tmp_path):
    with pytest.raises(
        RepbenchError, match=r"No label in mine\.csv can be used \(1 of a patient who is not in the data"
    ):
        hospital(tmp_path, stay(1)).with_label_file((7, 0, 1))


def test_a_sample_reads_what_is_known_at_its_time_and_nothing_a_second_later(tmp_path):
    data = hospital(tmp_path, stay(1, event(5, K, 1), event(7, K, 2), event(7 + SECOND, K, 3)))
    data = data.with_label_file((1, 4, 0), (1, 7, 0), (1, 200, 0))
    ((samples, events),) = data.sample_events().blocks()
    assert samples["events"].to_list() == [BODY_SLOT + count for count in (0, 2, 3, 0)]
    assert events.filter(slot=BODY_SLOT)["value"].to_list() == [1, 2, 1, 2, 3]


@given(st.lists(st.tuples(st.integers(0, 599), st.integers(-3000, 30_000)), min_size=1, max_size=30, unique=True))
def test_each_samples_history_is_what_a_plain_filter_gives(simulated, moments):
    data = simulated.sampled(observation_hours=[]).with_label_file(*((10_000_000 + n, hour, 0) for n, hour in moments))
    data.histories = simulated.histories
    known = pl.concat(simulated.histories).filter(slot=BODY_SLOT)
    known = known.with_columns(time=pl.col("start") + pl.duration(microseconds="offset"))
    seen = 0
    for samples, events in data.sample_events(Tokenization(history="patient")).blocks():
        for sample, end in zip(samples.to_dicts(), samples["events"].cum_sum(), strict=True):
            expected = known.filter(pl.col("time") <= sample["prediction_time"], subject_id=sample["subject_id"])
            assert events[end - sample["events"] + BODY_SLOT : end].equals(expected.select(events.columns))
            seen += 1
    assert seen == len(moments)


def test_blocks_bound_the_memory_of_many_samples_and_change_no_timeline(simulated, monkeypatch):
    data, tokenizer = simulated.sampled(observation_hours=range(4, 100, 8)), simulated.fit()
    expected = data.early(tokenizer, context=64)
    monkeypatch.setattr(sample_events, "EVENTS_PER_BLOCK", 5000)
    blocks = list(data.sample_events().blocks())
    assert len(blocks) > 20
    assert all(len(events) - samples["events"][-1] < 5000 for samples, events in blocks)
    found = data.early(tokenizer, context=64)
    assert found.ids.tolist() == expected.ids.tolist() == list(range(len(data.samples)))
    assert all(found[row].tokens.tobytes() == expected[row].tokens.tobytes() for row in range(len(found)))
