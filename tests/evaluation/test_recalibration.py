"""Recalibration fits the tuning split as scikit-learn does, and never changes a rank."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import brier_score_loss

from repbench.config.settings import Probes
from repbench.evaluation.prediction import as_prediction
from repbench.evaluation.probes import apply_probes, probe_outcomes
from repbench.evaluation.recalibration import recalibration


def test_it_is_platts_method_and_least_squares():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 1))
    numbers = 2 * features[:, 0] + rng.normal(size=400) - 1
    labels = (numbers > 0).astype(float)
    shrunk = LogisticRegression(C=0.001).fit(features, labels)
    scores = shrunk.decision_function(features)
    slope, shift = recalibration(scores, labels, True)
    platt = CalibratedClassifierCV(FrozenEstimator(shrunk), method="sigmoid").fit(features, labels)
    assert expit(slope * scores + shift) == pytest.approx(platt.predict_proba(features)[:, 1], abs=1e-4)
    line = LinearRegression().fit(scores[:, None], numbers)
    assert recalibration(scores, numbers, False) == pytest.approx((line.coef_[0], line.intercept_))


@given(st.integers(0, 999), st.sampled_from([-50, -1, 0, 1, 50]), st.sampled_from([1e-6, 1, 1e3]), st.booleans())
def test_no_rank_changes_even_for_a_useless_a_reversed_or_a_perfect_probe(seed, skill, scale, is_binary):
    rng = np.random.default_rng(seed)
    labels = (np.arange(30) < 10).astype(float)
    scores = scale * (skill * labels + rng.normal(size=30))
    slope, shift = recalibration(scores, labels, is_binary)
    others = np.linspace(-4, 4, 1000) * scores.std() + scores.mean()
    predictions = as_prediction(slope * others + shift, "binary" if is_binary else "regression")
    assert (np.diff(predictions.to_numpy()) > 0).all()


def test_a_strong_penalty_no_longer_spoils_the_brier_score_and_the_stored_weights_carry_it():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(3000, 3)).astype(np.float32)
    risks = expit(2 * states[:, 0] - 1)
    ids = pl.DataFrame(
        {"admission_id": range(3000), "subject_id": range(3000), "split": ["train", "tuning", "held_out"] * 1000}
    )
    labels = ids.select("admission_id", outcome=pl.lit("it"), value=pl.Series(rng.random(3000) < risks).cast(float))
    hidden = pl.DataFrame({"admission_id": range(3000), "state": states})
    grids = {"logistic_c": [1e-4], "ridge_alpha": [1], "default_c": 1e-4, "default_alpha": 1}
    plain, scaled = (
        probe_outcomes(hidden, ids, labels, {"it": "binary"}, Probes(**grids, recalibrate=on)) for on in (False, True)
    )
    best = brier_score_loss(scaled.predictions["label"], risks[2::3])
    assert brier_score_loss(*scaled.predictions.select("label", "prediction")) < best + 0.005
    assert brier_score_loss(*plain.predictions.select("label", "prediction")) > best + 0.05
    assert scaled.predictions["prediction"].rank().equals(plain.predictions["prediction"].rank())
    again = apply_probes(scaled.weights, hidden[2::3])["prediction"]
    assert again.to_numpy() == pytest.approx(scaled.predictions["prediction"].to_numpy())
