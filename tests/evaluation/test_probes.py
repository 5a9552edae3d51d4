import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm, rankdata, spearmanr
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

from helpers.hospitals import plan
from helpers.report import samples_of
from repbench.config.settings import Probes
from repbench.errors import RepbenchError
from repbench.evaluation import linear
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.prediction import as_prediction, headline_score
from repbench.evaluation.probes import apply_probes, probe_outcomes, recalibration
from repbench.evaluation.ranks import Link
from repbench.evaluation.resampling import Resampler
from repbench.io.schemas import METRICS_BY_TASK

SETTINGS = plan().settings
SPLIT = np.repeat(["train", "tuning", "held_out"], [150, 60, 90])
TRAIN, TUNING, HELD_OUT = (name == SPLIT for name in ("train", "tuning", "held_out"))
SAMPLES = samples_of(np.arange(300) // 2, split=SPLIT)

RNG = np.random.default_rng(0)
STATES = np.float32(RNG.normal(size=(300, 12)) @ RNG.normal(size=(12, 12)) * np.logspace(-2, 2, 12) + 5)
SIGNAL = StandardScaler().fit_transform(STATES)[:, 0] + 0.7 * RNG.normal(size=300)
SICK = (SIGNAL > 0.5).astype(float)


def probed(labels, task="binary", states=STATES, **settings):
    """A NaN label marks a sample that is not eligible."""
    table = pl.DataFrame({"sample_id": np.arange(300), "outcome": "it", "value": labels}).drop_nans()
    hidden = pl.DataFrame({"sample_id": np.arange(300), "state": states}).sample(fraction=1, shuffle=True, seed=0)
    result = probe_outcomes(
        hidden, SAMPLES, table, {"it": task}, SETTINGS.probes.model_copy(update={"recalibrate": False} | settings)
    )
    return ArmResults(result.predictions.sort("sample_id"), result.probes)


def evaluated(arms, task="binary"):
    resampler = Resampler(SAMPLES.filter(HELD_OUT)["subject_id"].to_numpy(), SETTINGS.statistics)
    return evaluate_experiment("exp", 42, arms, "a", {"it": task}, resampler, "subject_id")


def test_the_logistic_probe_is_scikit_learns_best_on_tuning():
    features = StandardScaler().fit(STATES[TRAIN]).transform(STATES.astype(float))
    models = {c: LogisticRegression(C=c).fit(features[TRAIN], SICK[TRAIN]) for c in SETTINGS.probes.logistic_c}
    scores = {c: roc_auc_score(SICK[TUNING], model.decision_function(features[TUNING])) for c, model in models.items()}
    result = probed(SICK)
    chosen = result.probes["penalty"].item()
    assert scores[chosen] == pytest.approx(max(scores.values())) != min(scores.values())
    expected = models[chosen].predict_proba(features[HELD_OUT])[:, 1]
    assert result.predictions["prediction"].to_list() == pytest.approx(expected, abs=1e-3)


def test_the_ridge_probe_ranks_as_scikit_learns_does_on_the_normal_scores_of_the_labels():
    features, skewed = StandardScaler().fit(STATES[TRAIN]).transform(STATES.astype(float)), np.exp(2 * SIGNAL)
    result = probed(skewed, "regression")
    targets = norm.ppf((rankdata(skewed[TRAIN]) - 0.5) / TRAIN.sum())
    expected = Ridge(alpha=result.probes["penalty"].item()).fit(features[TRAIN], targets).predict(features[HELD_OUT])
    assert rankdata(result.predictions["prediction"]).tolist() == rankdata(expected).tolist()


def test_one_wild_training_label_changes_no_rank_of_the_predictions():
    wild = np.where(np.where(TRAIN, SIGNAL, -9).argmax() == np.arange(300), 1e6, SIGNAL)

    def agreement(**settings):
        return spearmanr(*(probed(y, "regression", **settings).predictions["prediction"] for y in (SIGNAL, wild)))[0]

    assert agreement() == pytest.approx(1)
    assert agreement(ridge_labels="values") < 0.9


def test_a_probe_on_ranks_predicts_in_the_labels_unit_and_stores_no_single_label():
    rng, ids = np.random.default_rng(1), np.arange(6000)
    states = rng.normal(size=(6000, 3)).astype(np.float32)
    values = 100 * np.exp(states[:, 0] + 0.1 * rng.normal(size=6000))
    hidden = pl.DataFrame({"sample_id": ids, "state": states})
    cohort = samples_of(ids, split=SPLIT.repeat(20))
    labels = pl.DataFrame({"sample_id": ids, "outcome": "it", "value": values})
    result = probe_outcomes(hidden, cohort, labels, {"it": "regression"}, SETTINGS.probes)
    predicted = result.predictions["prediction"].to_numpy()
    assert np.median(np.abs(predicted / (100 * np.exp(states[4200:, 0])) - 1)) < 0.05
    assert apply_probes(result.weights, hidden[4200:])["prediction"].to_numpy() == pytest.approx(predicted)
    # Without the link, as a program for the first format reads them, the weights give the best straight line.
    linear = apply_probes(result.weights.drop("link_scores", "link_values"), hidden[3000:4200])["prediction"]
    assert linear.mean() == pytest.approx(values[3000:4200].mean())
    assert max(result.weights["link_values"].item()) < np.sort(values[:3000])[-3]


def test_smearing_gives_the_mean_of_a_log_normal():
    scores = np.linspace(-6, 6, 400)
    assert Link(scores, np.exp(scores)).smeared(0.5)(np.zeros(1))[0] == pytest.approx(np.exp(0.125), rel=0.01)


@given(st.lists(st.sampled_from([0.1, 0.1, 0.1, 0.3, 7.0]), min_size=1, max_size=8), st.integers(1, 60))
def test_a_link_rises_however_the_labels_are_tied(kinds, copies):
    if link := Link.from_labels(np.repeat(kinds, copies)):
        assert (np.diff(link(np.linspace(-4, 4, 50))) > 0).all()
    else:
        assert len(set(kinds)) == 1 or len(kinds) * copies < 40


def test_the_published_ridge_probe_is_scikit_learns():
    features = StandardScaler().fit(STATES[TRAIN]).transform(STATES.astype(float))
    result = probed(SIGNAL, "regression", ridge_labels=plan("paper.yaml").settings.probes.ridge_labels)
    model = Ridge(alpha=result.probes["penalty"].item()).fit(features[TRAIN], SIGNAL[TRAIN])
    assert result.predictions["prediction"].to_list() == pytest.approx(model.predict(features[HELD_OUT]), abs=1e-6)


@pytest.mark.parametrize("rows", [8, 150], ids=["fewer rows than features", "more"])
def test_every_penalty_of_outcomes_fitted_together_is_scikit_learns(rows, monkeypatch):
    monkeypatch.setattr(linear, "ROWS_PER_CHUNK", 7)
    states = np.column_stack([STATES, STATES[:, 0], np.ones(300, np.float32)])
    standard, train = StandardScaler().fit(states[TRAIN].astype(float)).transform(states.astype(float)), np.arange(rows)
    features, grid = linear.Features.standardized_on(states, np.flatnonzero(TRAIN)), [1e-4, 0.1, 100]
    labels = np.array([np.median(SIGNAL[train]) < SIGNAL, standard[:, 1] > standard[0, 1], np.arange(300) == 0], float)[
        :, train
    ]
    labels[2, 1::2] = np.nan
    for fits, known in zip(linear.fit_logistic(features, train, labels, grid), labels, strict=True):
        kept = train[~np.isnan(known)]
        assert [fit.penalty for fit in fits] == grid
        for fit, scores in zip(fits, features.scores(fits, np.arange(300)), strict=True):
            model = LogisticRegression(C=fit.penalty, solver="newton-cholesky", tol=1e-12).fit(
                standard[kept], known[kept]
            )
            assert fit.converged
            assert expit(scores) == pytest.approx(model.predict_proba(standard)[:, 1], abs=5e-3)
    fits = linear.fit_ridge(features, train, SIGNAL[train], grid)
    assert [fit.penalty for fit in fits] == grid
    for fit, scores in zip(fits, features.scores(fits, np.arange(300)), strict=True):
        assert scores == pytest.approx(
            Ridge(alpha=fit.penalty).fit(standard[train], SIGNAL[train]).predict(standard), abs=1e-6
        )


def test_a_probe_that_runs_out_of_iterations_says_so(monkeypatch):
    monkeypatch.setattr(linear, "MAX_ITERATIONS", 1)
    assert "had not converged" in probed(SICK).probes["note"].item()


def test_the_tuning_scores_are_scikit_learns_and_scipys_with_ties():
    scores = SIGNAL.round() + RNG.integers(2, size=300)
    assert headline_score(SICK, scores, True) == pytest.approx(roc_auc_score(SICK, scores))
    assert headline_score(SIGNAL.round(1), scores, False) == pytest.approx(spearmanr(SIGNAL.round(1), scores).statistic)


def test_held_out_rows_change_no_other_prediction():
    labels, states = np.where(HELD_OUT, 1 - SICK, SICK), STATES.copy()
    states[-1] *= 1000
    before, after = probed(SICK).predictions["prediction"], probed(labels, states=states).predictions["prediction"]
    assert before[:-1].to_list() == pytest.approx(after[:-1].to_list(), abs=1e-12)


def test_a_tuning_split_that_cannot_score_gives_the_default_penalty_and_says_so():
    result = probed(np.where(TUNING, 0, SICK))
    assert result.probes["penalty"].item() == SETTINGS.probes.default_c
    metrics, _ = evaluated({"a": result})
    assert metrics["value"].null_count() == 0
    noted = metrics["note"].str.contains("default penalty: the tuning split has one class")
    assert noted.to_list() == [True] * len(METRICS_BY_TASK["binary"])


@pytest.mark.parametrize(
    ("labels", "task", "n", "reason"),
    [
        (np.where(HELD_OUT, 0, SICK), "binary", 90, "the held_out split has one class"),
        (np.where(TRAIN, 1, SICK), "binary", 90, "no probe: the train split has one class"),
        (np.where(TRAIN, np.nan, SIGNAL), "regression", 90, "no probe: the train split has no eligible sample"),
        (np.where(np.arange(300) > 210, np.nan, SIGNAL), "regression", 1, "the held_out split has one value"),
        (np.full(300, np.nan), "binary", 0, "no sample is eligible"),
        (np.where(HELD_OUT, np.nan, SICK), "binary", 0, "the held_out split has no eligible sample"),
    ],
)
def test_a_metric_that_cannot_be_computed_is_empty_with_the_reason(labels, task, n, reason):
    metrics, comparisons = evaluated({"a": probed(labels, task), "b": probed(labels, task)}, task)
    assert metrics.select("n", "value", "ci_low", "ci_high", "note").rows() == [(n, None, None, None, reason)] * 8
    assert comparisons.select("delta", "p", "note").rows() == [(None, None, reason)] * 4


def test_constant_predictions_have_no_rank_correlation():
    metrics, _ = evaluated({"a": probed(SIGNAL, "regression", np.ones_like(STATES))}, "regression")
    assert metrics.filter(pl.col("value").is_null()).select("metric", "note").rows() == [
        ("spearman", "undefined: the predictions are all the same")
    ]


@pytest.mark.parametrize(("cases", "flagged"), [(9, True), (10, False)])
def test_a_metric_on_under_ten_cases_is_flagged(cases, flagged):
    metrics, _ = evaluated({"a": probed(np.where(HELD_OUT, np.arange(300) >= 300 - cases, SICK))})
    assert (f"rests on only {cases} cases" in (metrics["note"][0] or "")) == flagged


def test_delta_is_the_arm_less_the_reference():
    metrics, comparisons = evaluated({"a": probed(SICK, states=STATES[::-1].copy()), "b": probed(SICK)})
    noise, real = metrics.filter(metric="auroc")["value"]
    row = comparisons.row(0, named=True)
    assert (row["arm"], row["reference"], row["metric"], row["delta"]) == ("b", "a", "auroc", real - noise)
    assert 0 < row["ci_low"] < row["delta"] < row["ci_high"]
    assert row["p"] < 0.01


def test_arms_scored_on_different_samples_are_not_paired():
    with pytest.raises(RepbenchError, match="can't be paired"):
        evaluated({"a": probed(SICK), "b": probed(np.append(SICK[:-1], np.nan))})


def test_recalibration_is_platts_method_and_least_squares():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 1))
    numbers = 2 * features[:, 0] + rng.normal(size=400) - 1
    labels = (numbers > 0).astype(float)
    shrunk = LogisticRegression(C=0.001).fit(features, labels)
    scores = shrunk.decision_function(features)
    slope, shift = recalibration(scores, labels, True)
    platt = CalibratedClassifierCV(FrozenEstimator(shrunk), method="sigmoid").fit(features, labels)
    assert expit(slope * scores + shift) == pytest.approx(platt.predict_proba(features)[:, 1], abs=1e-4)
    fit = LinearRegression().fit(scores[:, None], numbers)
    assert recalibration(scores, numbers, False) == pytest.approx((fit.coef_[0], fit.intercept_))


@given(st.integers(0, 999), st.sampled_from([-50, -1, 0, 1, 50]), st.sampled_from([1e-6, 1, 1e3]), st.booleans())
def test_recalibration_changes_no_rank_even_for_a_useless_a_reversed_or_a_perfect_probe(seed, skill, scale, is_binary):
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
    ids = samples_of(np.arange(3000), split=["train", "tuning", "held_out"] * 1000)
    labels = ids.select("sample_id", outcome=pl.lit("it"), value=pl.Series(rng.random(3000) < risks).cast(float))
    hidden = pl.DataFrame({"sample_id": range(3000), "state": states})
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
