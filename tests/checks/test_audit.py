"""The audit passes clean timelines, and fails on a planted leak of each kind."""

from datetime import timedelta

import polars as pl
import pytest

from helpers.hospitals import SECOND, event, hospital, personal, prepare, read_meds, stay, write_meds
from repbench.checks import audit_sample
from repbench.checks.audit import audit
from repbench.cohort import admissions, events
from repbench.errors import RepbenchError
from repbench.tokens import apply
from repbench.tokens.apply import Window


@pytest.fixture(autouse=True)
def a_sample_that_the_simulator_can_fill(monkeypatch):
    monkeypatch.setattr(audit_sample, "SAMPLED_PER_COHORT", 100)


def audited(data, source, scratch, stored=None, **axes):
    tokenizer, cohort, coding = data.fit(**axes), data.cohort.admissions, data.site.coding
    rewritten = audit_sample.rewrite_sample(source, scratch / "sample", cohort, coding, 24)
    return audit(
        tokenizer, stored or data.timelines(tokenizer), cohort, data.codes, rewritten, coding, Window(24, 4096)
    )


@pytest.mark.parametrize(
    "axes",
    [{}, {"values": "xval", "time_tokens": False, "cohort": "icu"}, {"values": "scores", "bins": 100, "cohort": "icu"}],
)
def test_clean_timelines_pass_though_every_future_changed(simulated, simulated_meds, tmp_path, axes):
    report = audited(simulated, simulated_meds, tmp_path, **axes)
    assert report["full_timelines_changed"] == report["admissions_rewritten"] == (100 if axes else 200)


@pytest.mark.parametrize("ids", [pl.lit(None, pl.Int64), pl.col("hadm_id") % 10], ids=["none", "shared"])
def test_they_pass_where_admission_ids_are_made_up(simulated_meds, tmp_path, ids):
    source = write_meds(tmp_path / "meds", read_meds(simulated_meds).with_columns(hadm_id=ids))
    assert audited(prepare(source), source, tmp_path)["admissions_rewritten"] == 200


def test_they_pass_where_one_family_joins_by_time(simulated, simulated_meds, tmp_path):
    ids = pl.when(~pl.col("code").str.starts_with("VITAL")).then("hadm_id")
    source = write_meds(tmp_path / "meds", read_meds(simulated_meds).with_columns(hadm_id=ids))
    data = prepare(source)
    assert data.events_by_reason["kept"] > 0.99 * simulated.events_by_reason["kept"]
    assert audited(data, source, tmp_path)["full_timelines_changed"] == 200


def prediction_time_a_microsecond_late(monkeypatch):
    monkeypatch.setattr(apply, "microseconds", lambda hours: events.microseconds(hours) + 1)


def events_timed_by_when_they_began(monkeypatch):
    real, by_onset = events._timed, pl.coalesce("onset_time", "time").alias("time")
    monkeypatch.setattr(events, "_timed", lambda rows, admissions: real(rows.with_columns(by_onset), admissions))


def discharge_in_the_prefix(monkeypatch):
    monkeypatch.setattr(events, "PREFIX", (*events.PREFIX[:-1], "discharge_type"))


def demographics_from_later(monkeypatch):
    real = admissions._latest_known
    monkeypatch.setattr(admissions, "_latest_known", lambda cohort, rows, _: real(cohort, rows, timedelta(days=99)))


@pytest.mark.parametrize(
    "plant",
    [
        prediction_time_a_microsecond_late,
        events_timed_by_when_they_began,
        discharge_in_the_prefix,
        demographics_from_later,
    ],
)
def test_a_leak_from_the_future_fails(simulated_meds, tmp_path, monkeypatch, plant):
    plant(monkeypatch)
    with pytest.raises(RepbenchError, match=r"\d+ of 200 sampled early timelines changed"):
        audited(prepare(simulated_meds), simulated_meds, tmp_path)


def test_a_cohort_that_is_chosen_by_the_future_fails(simulated_meds, tmp_path, monkeypatch):
    real = admissions._in_icu
    monkeypatch.setattr(admissions, "_in_icu", lambda arrivals, cohort, _: real(arrivals, cohort, None))
    with pytest.raises(RepbenchError, match=r"\d+ of 200 sampled admissions changed cohort"):
        audited(prepare(simulated_meds), simulated_meds, tmp_path)


def test_the_published_cohort_passes_under_its_own_switch(simulated_meds, tmp_path):
    data = prepare(simulated_meds, keep_settled=True)
    again = audit_sample.rewrite_sample(
        simulated_meds, tmp_path / "sample", data.cohort.admissions, data.site.coding, 24, True
    )
    assert again.admissions["icu"].sum() == 100


def test_a_death_that_the_discharge_overrules_does_not_trip_the_audit(tmp_path):
    overruled = stay(1, event(1, "LAB//1"), start=8), personal(1, 24 - SECOND, "MEDS_DEATH")
    data = hospital(tmp_path, *overruled, stay(2, to="DIED"))
    assert audited(data, tmp_path / "meds", tmp_path)["admissions_rewritten"] == 2


def test_a_billing_code_fails_though_it_is_too_rare_for_a_token(tmp_path):
    data = hospital(tmp_path, stay(1, event(1, "LAB//CPT4//80053")), stay(2))
    with pytest.raises(RepbenchError, match="1 billing codes"):
        audited(data, tmp_path / "meds", tmp_path, min_patients=2)


def test_a_patient_in_two_splits_fails(tmp_path):
    data = hospital(tmp_path, stay(1, event(1, "LAB//1")), stay(2, start=500, end=600, patient=1))
    before = data.timelines(data.fit())
    data.cohort.admissions[1, "split"] = "held_out"
    for stored in (None, before):
        with pytest.raises(RepbenchError, match="1 patients are in more than one split"):
            audited(data, tmp_path / "meds", tmp_path / str(stored is None), stored)


@pytest.mark.parametrize("code", ["PROCEDURE//ICD//9//5491", "LAB//CPT4//80053", "MEDICATION//HCPCS//J1644"])
def test_a_billing_code_that_the_site_forgot_fails(tmp_path, code):
    data = hospital(tmp_path, stay(1, event(1, code)), coding={"billing": []})
    with pytest.raises(RepbenchError, match="the timelines would hold 1 billing codes") as caught:
        audited(data, tmp_path / "meds", tmp_path)
    assert code not in str(caught.value)


def test_a_site_can_vouch_for_a_code_that_only_looks_like_billing(tmp_path):
    data = hospital(tmp_path, stay(1, event(1, "LAB//CPT//80053")), coding={"not_billing": ["LAB//CPT//*"]})
    assert audited(data, tmp_path / "meds", tmp_path)["admissions_rewritten"] == 1
