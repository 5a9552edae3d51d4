"""The audit passes clean timelines, and fails on a planted leak of each kind."""

from datetime import timedelta

import polars as pl
import pytest

from helpers.hospitals import SECOND, event, hospital, personal, prepare, read_meds, stay, write_meds
from repbench.checks import audit_sample
from repbench.checks.audit import audit
from repbench.cohort import descriptions, events, sample_events, samples
from repbench.errors import RepbenchError
from repbench.tokens.apply import Window


@pytest.fixture(autouse=True)
def a_sample_that_the_simulator_can_fill(monkeypatch):
    monkeypatch.setattr(audit_sample, "SAMPLED_PER_KIND", 100)


def rewritten(data, source, scratch):
    return audit_sample.rewrite_sample(
        source, scratch / "sample", data.samples, data.site.coding, data.sampling, data.coding_delay_days
    )


def stored_by(data, tokenizer):
    return {"early": data.early(tokenizer), "whole": [data.timelines(tokenizer)], "samples": data.samples.clone()}


def audited(data, source, scratch, stored=None, **axes):
    tokenizer = data.fit(**axes)
    return audit(
        tokenizer,
        **(stored or stored_by(data, tokenizer)),
        codes=data.codes,
        rewritten=rewritten(data, source, scratch),
        coding=data.site.coding,
        window=Window(4096),
    )


@pytest.mark.parametrize(
    "axes",
    [{}, {"values": "xval", "time_tokens": False, "cohort": "icu"}, {"values": "scores", "bins": 100, "cohort": "icu"}],
)
def test_clean_timelines_pass_though_every_future_changed(simulated, simulated_meds, tmp_path, axes):
    report = audited(simulated, simulated_meds, tmp_path, **axes)
    assert report["changed_a_moment_later"] == report["samples_rewritten"] == (100 if axes else 200)


@pytest.mark.parametrize("ids", [pl.lit(None, pl.Int64), pl.col("hadm_id") % 10], ids=["none", "shared"])
def test_they_pass_where_admission_ids_are_made_up(simulated_meds, tmp_path, ids):
    source = write_meds(tmp_path / "meds", read_meds(simulated_meds).with_columns(hadm_id=ids))
    assert audited(prepare(source), source, tmp_path)["samples_rewritten"] == 200


def test_they_pass_where_one_family_joins_by_time(simulated, simulated_meds, tmp_path):
    ids = pl.when(~pl.col("code").str.starts_with("VITAL")).then("hadm_id")
    source = write_meds(tmp_path / "meds", read_meds(simulated_meds).with_columns(hadm_id=ids))
    data = prepare(source)
    assert data.events_by_reason["kept"] > 0.99 * simulated.events_by_reason["kept"]
    assert audited(data, source, tmp_path)["changed_a_moment_later"] == 200


def prediction_time_a_microsecond_late(monkeypatch):
    real, late = sample_events._with_ranges, pl.col("prediction_time") + timedelta(microseconds=1)
    monkeypatch.setattr(sample_events, "_with_ranges", lambda rows, shard: real(rows.with_columns(late), shard))


def events_timed_by_when_they_began(monkeypatch):
    real, by_onset = events._timed, pl.coalesce("onset_time", "time").alias("time")
    monkeypatch.setattr(events, "_timed", lambda rows, admissions: real(rows.with_columns(by_onset), admissions))


def discharge_in_the_prefix(monkeypatch):
    real = sample_events._gather

    def gather(rows, columns):
        discharges = pl.Series("code admission_type", columns["code"][rows["end"].to_numpy()])
        return real(rows.with_columns(discharges), columns)

    monkeypatch.setattr(sample_events, "_gather", gather)


def demographics_from_later(monkeypatch):
    real, late = descriptions._latest_known, pl.col("prediction_time") + timedelta(days=99)
    monkeypatch.setattr(descriptions, "_latest_known", lambda moments, rows: real(moments.with_columns(late), rows))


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
    with pytest.raises(RepbenchError, match=r"\d+ of 200 early timelines changed"):
        audited(prepare(simulated_meds), simulated_meds, tmp_path)


def test_a_cohort_that_is_chosen_by_the_future_fails(simulated_meds, tmp_path, monkeypatch):
    real = samples.is_in_icu
    monkeypatch.setattr(samples, "is_in_icu", lambda keep_settled: real(True))
    with pytest.raises(RepbenchError, match=r"\d+ of 200 samples changed cohort"):
        audited(prepare(simulated_meds), simulated_meds, tmp_path)


def test_the_published_cohort_passes_under_its_own_switch(simulated_meds, tmp_path):
    data = prepare(simulated_meds, keep_settled=True)
    assert rewritten(data, simulated_meds, tmp_path).samples["icu"].sum() == 100


def test_a_death_that_the_discharge_overrules_does_not_trip_the_audit(tmp_path):
    overruled = stay(1, event(1, "LAB//1"), start=8), personal(1, 24 - SECOND, "MEDS_DEATH")
    data = hospital(tmp_path, *overruled, stay(2, to="DIED"))
    assert audited(data, tmp_path / "meds", tmp_path)["samples_rewritten"] == 2


def test_a_billing_code_fails_though_it_is_too_rare_for_a_token(tmp_path):
    data = hospital(tmp_path, stay(1, event(1, "LAB//CPT4//80053")), stay(2))
    with pytest.raises(RepbenchError, match="1 billing codes"):
        audited(data, tmp_path / "meds", tmp_path, min_patients=2)


@pytest.mark.parametrize("moved_in", [["early"], ["whole"], ["samples"], ["early", "whole", "samples"]], ids=" ".join)
def test_a_patient_in_two_splits_fails(tmp_path, moved_in):
    data = hospital(tmp_path, stay(1, event(1, "LAB//1")), stay(2, start=500, end=600, patient=1))
    before = stored_by(data, data.fit())
    data.cohort.admissions[1, "split"] = data.samples[1, "split"] = "held_out"
    after = stored_by(data, data.fit())
    with pytest.raises(RepbenchError, match="1 patients are in more than one split"):
        audited(data, tmp_path / "meds", tmp_path, before | {name: after[name] for name in moved_in})


@pytest.mark.parametrize("code", ["PROCEDURE//ICD//9//5491", "LAB//CPT4//80053", "MEDICATION//HCPCS//J1644"])
def test_a_billing_code_that_the_site_forgot_fails(tmp_path, code):
    data = hospital(tmp_path, stay(1, event(1, code)), coding={"billing": []})
    with pytest.raises(RepbenchError, match="the timelines would hold 1 billing codes") as caught:
        audited(data, tmp_path / "meds", tmp_path)
    assert code not in str(caught.value)


def test_a_site_can_vouch_for_a_code_that_only_looks_like_billing(tmp_path):
    data = hospital(tmp_path, stay(1, event(1, "LAB//CPT//80053")), coding={"not_billing": ["LAB//CPT//*"]})
    assert audited(data, tmp_path / "meds", tmp_path)["samples_rewritten"] == 1
