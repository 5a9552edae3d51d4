"""The points of the calibration plots."""

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from helpers.report import predicted
from repbench.report.topics.calibration import calibration_table


def test_calibration_is_scikit_learns_until_a_tenth_has_few_cases():
    rng = np.random.default_rng(0)
    risks = rng.random(500) ** 2
    labels = rng.random(500) < risks
    runs, tasks = {"a": {1: predicted(it=(labels, risks))}}, {"it": "binary", "stay": "regression"}
    unmasked, masked = calibration_table(runs, tasks, 0), calibration_table(runs, tasks, 11)
    expected = calibration_curve(labels, risks, n_bins=10, strategy="quantile")
    assert pytest.approx(np.array(expected)) == unmasked.select("observed", "predicted").to_numpy().T
    positives = (masked["observed"] * masked["admissions"]).round()
    assert 1 < len(masked) < 10
    assert (positives.sum(), masked["admissions"].sum()) == (labels.sum(), 500)
    assert min(*positives, *(masked["admissions"] - positives)) >= 11
    assert calibration_table(runs, tasks, 300)["note"].to_list() == ["fewer than 300 held-out cases"]
