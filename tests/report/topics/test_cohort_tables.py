"""The tables that describe the cohorts, against hand-worked cases."""

import polars as pl
import pytest

from helpers.hospitals import event, hospital, stay
from repbench.report.topics.cohorts import events_by_family, outcome_tables, splits_table

K = "LAB//50971//mEq/L"


def test_cohort_tables_by_hand(tmp_path):
    stays = [
        stay(1, event(30, K, 4, normal=(3, 5)), event(31, K, 6), event(2, "ICU_ADMISSION//MICU"), to="DIED"),
        stay(2, event(30, K, 3), start=0, end=50),
        stay(3, event(30, "LAB//1//x", 1)),
        stay(4, start=200, end=300, patient=3),
        stay(5, end=5),
    ]
    data = hospital(tmp_path, *stays, splits={1: "held_out", 2: "held_out"})
    samples = data.samples
    splits = splits_table(samples, data.cohort.attrition, ["all", "icu"]).filter(pl.col("admissions") > 0)
    assert splits.select("admissions", "patients").rows() == [(5, 4), (4, 3), (2, 1), (2, 2), (1, 1), (1, 1)]
    assert events_by_family(data.shards, data.codes, samples).rows() == [
        ("lab", 2, 4, 1, 1, 3, 1, 3),
        ("movement", 1, 1, 0, 0, 1, 0, 1),
    ]
    tasks = {"mortality": "binary", "peak_potassium": "regression"}
    counts, summaries = outcome_tables(samples, data.labelled().labels, {"all": tasks, "icu": tasks}, tasks)
    assert counts.rows() == [("all", "mortality", 2, 1, 1, 2, 1, 1), ("icu", "mortality", 1, 1, 0, 1, 1, 0)]
    assert summaries.drop("outcome").rows() == [("all", 2, 4.5, pytest.approx(4.5**0.5), 2), ("icu", 1, 6, None, 1)]
