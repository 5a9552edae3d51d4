"""Whole histories: what enters them and when, their audit, and the signal that only they can see."""

from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest
from scipy.stats import spearmanr

from helpers.baselines import fitted_baseline
from helpers.hospitals import SECOND, event, hospital, personal, plan, prepare, rows_of, site, spelled, stay, write_meds
from repbench.checks.audit import audit
from repbench.checks.audit_sample import rewrite_sample
from repbench.cohort import histories
from repbench.config.arms import Tokenization
from repbench.errors import RepbenchError
from repbench.evaluation.baselines.trees import BoostedTrees
from repbench.evaluation.prediction import feature_rows, predict_outcomes
from repbench.sources.exclusions import RowCounts
from repbench.tokens.apply import Window

LAB, DIAGNOSIS, DAY = "LAB//1//u", "DIAGNOSIS//ICD//10//I10", 24
ADMITTED, HOME = "HOSPITAL_ADMISSION//URGENT//CLINIC", "HOSPITAL_DISCHARGE//HOME"


def read_at(data, *hours):
    """What patient 1's history holds at each of these hours, after its prefix."""
    data = data.sampled(observation_hours=[]).with_label_file(*((1, hour, 0) for hour in hours))
    tokenizer = data.fit(history="patient", time_tokens=False)
    early, order = data.early(tokenizer), data.samples["prediction_time"].arg_sort()
    return [spelled(tokenizer, early[row])[8:] for row in order]


def test_a_history_has_what_lies_between_admissions_and_no_discharge_at_its_own_moment(tmp_path):
    second = stay(2, event(501, "LAB//3//u"), start=500, end=600, patient=1)
    data = hospital(tmp_path, stay(1, event(1, LAB)), personal(1, 300, "LAB//2//u"), second)
    assert read_at(data, -1, 100, 100 + SECOND, 501) == [
        [],
        [ADMITTED, LAB],
        [ADMITTED, LAB, HOME],
        [ADMITTED, LAB, HOME, "LAB//2//u", ADMITTED, "LAB//3//u"],
    ]


@pytest.mark.parametrize("stamped", [None, 0, 100], ids=["no time", "at admission", "at discharge"])
@pytest.mark.parametrize("days", [30, 0])
def test_a_billing_code_enters_after_its_discharge_and_the_coding_delay(tmp_path, stamped, days):
    data = replace(hospital(tmp_path, stay(1, event(stamped, DIAGNOSIS))), coding_delay_days=days)
    known = 100 + days * DAY
    assert [DIAGNOSIS in tokens for tokens in read_at(data, known, known + SECOND)] == [False, True]


def test_a_billing_code_without_an_id_waits_for_the_stay_that_it_falls_in(tmp_path):
    with_id = stay(2, event(1, DIAGNOSIS))
    data = hospital(tmp_path, stay(1), personal(1, 5, DIAGNOSIS), personal(1, 200, DIAGNOSIS), with_id)
    hours = [hour + 30 * DAY + SECOND for hour in (5, 100, 200)]
    assert [tokens.count(DIAGNOSIS) for tokens in read_at(data, *hours)] == [0, 1, 2]


def test_every_row_is_kept_or_counted(tmp_path):
    rows = event(1, LAB), event(None, LAB), event(-400 * DAY, LAB), event(2, "NOTE"), event(0, "RACE//WHITE")
    still_open = stay(2, event(500, DIAGNOSIS), start=500, end=None, patient=1)
    data = hospital(tmp_path, stay(1, *rows), still_open, personal(1, 7000 * 365 * DAY, LAB))
    list(data.history_builder.blocks(0, counts := RowCounts()))
    reasons = histories.HistoryReason
    assert {count.reason: count.rows for count in counts.nonzero()} == {
        reasons.DESCRIPTION: 1,
        reasons.NO_FAMILY: 1,
        reasons.NOT_CODED_YET: 1,
        reasons.NO_TIME: 1,
        reasons.PLACEHOLDER_TIME: 2,
        "kept": 4,
    }


def test_data_without_admissions_has_histories_and_samples(tmp_path):
    rows = rows_of(personal(1, 0, LAB), personal(1, 9, "Gender/F"), personal(1, 10, "ICD10CM/I10"), personal(2, 0, LAB))
    data = prepare(write_meds(tmp_path / "meds", rows), site("no_admissions"))
    assert read_at(data, 11, 11 + 30 * DAY) == [[LAB], [LAB, "ICD10CM/I10"]]
    assert data.with_label_file((1, 11, 0)).samples.select("admission_id", "sex").rows() == [(None, "F")]


@pytest.fixture(scope="module")
def at_any_time(simulated):
    labels = ((10_000_000 + number, 400 * DAY, 0) for number in range(600))
    return simulated.sampled(at_discharge=True).with_label_file(*labels)


def audited(data, scratch):
    tokenizer, coding = data.fit(history="patient"), data.site.coding
    rewritten = rewrite_sample(data.folder, scratch / "audit", data.samples, coding, data.sampling, 30)
    stored = data.early(tokenizer), [data.timelines(tokenizer)]
    return audit(tokenizer, *stored, data.samples, data.codes, rewritten, coding, Window(4096))


def test_the_audit_passes_samples_in_admissions_at_discharge_and_outside(at_any_time, tmp_path):
    checked = audited(at_any_time, tmp_path)
    assert checked["changed_a_moment_later"] == checked["samples_rewritten"] > 400


def a_delay_that_is_a_second_short(monkeypatch):
    monkeypatch.setattr(histories, "timedelta", lambda days: timedelta(days=days, seconds=-1))


def a_delay_from_the_stamp_and_not_the_discharge(monkeypatch):
    monkeypatch.setattr(
        histories, "link_events", lambda rows, _: rows.with_columns(admission_id=pl.lit(None, pl.Int64))
    )


def the_discharge_at_its_own_moment(monkeypatch):
    monkeypatch.setattr(histories, "JUST_AFTER", timedelta(0))


@pytest.mark.parametrize(
    "plant",
    [a_delay_that_is_a_second_short, a_delay_from_the_stamp_and_not_the_discharge, the_discharge_at_its_own_moment],
)
def test_the_audit_fails_a_history_that_knows_too_soon(at_any_time, tmp_path, monkeypatch, plant):
    plant(monkeypatch)
    with pytest.raises(RepbenchError, match="early timelines changed"):
        audited(replace(at_any_time), tmp_path)


@pytest.mark.parametrize("ids", [pl.col("hadm_id"), pl.lit(None, pl.Int64)], ids=["by id", "by time"])
def test_the_audit_fails_a_code_of_an_earlier_stay_that_waits_only_for_the_discharge(tmp_path, monkeypatch, ids):
    rows = rows_of(stay(1, event(1, LAB), end=40 * DAY), stay(2, event(1, DIAGNOSIS))).with_columns(hadm_id=ids)
    data = prepare(write_meds(tmp_path / "meds", rows)).sampled(observation_hours=[]).with_label_file((1, 43 * DAY, 0))
    assert audited(data, tmp_path / "clean")["samples_rewritten"] == 1
    real = histories.HistoryBuilder._dated
    too_soon = pl.max_horizontal(pl.col("time") + timedelta(days=30), "discharged")
    known = pl.when("is_billing").then(too_soon).otherwise("known")
    monkeypatch.setattr(histories.HistoryBuilder, "_dated", lambda *given: real(*given).with_columns(known=known))
    with pytest.raises(RepbenchError, match="1 of 1 early timelines changed"):
        audited(replace(data), tmp_path)


def test_only_the_whole_history_shows_the_trees_how_slowly_a_patient_will_recover(simulated):
    def score(history):
        trees, features = fitted_baseline(BoostedTrees, simulated, Tokenization(history=history), min_patients=11)
        rows, tasks = feature_rows(simulated.samples["sample_id"], simulated.samples), {"los_hours": "regression"}
        fitter = trees.fitter(features, rows.filter(split="train")["row"].to_numpy(), tasks, 0)
        found = predict_outcomes(rows, simulated.labelled().labels, tasks, fitter).predictions
        return spearmanr(found["label"], found["prediction"]).statistic

    assert score("patient") > score("admission") + 0.15


def test_without_admissions_every_arm_reads_whole_histories_and_labels_are_needed(tmp_path):
    (tmp_path / "data").mkdir()
    rows_of(personal(1, 0, LAB)).write_parquet(tmp_path / "data/0.parquet")
    (tmp_path / "labels.csv").write_text("subject_id,prediction_time,boolean_value\n1,2150-01-02 10:00,true\n")
    given = {"data": str(tmp_path / "data"), "site": "no_admissions", "experiments": ["exp2", "exp3", "history"]}
    with pytest.raises(RepbenchError, match="needs an outcome of kind labels"):
        plan(**given)
    planned = plan(**given, outcomes={"mine": {"kind": "labels", "file": str(tmp_path / "labels.csv")}})
    assert (planned.histories, planned.experiments) == (["patient"], ["exp2", "history"])
    assert planned.arms_of("history") == ["summary_forecast"]
