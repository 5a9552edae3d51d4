"""The bootstrap and the paired test, against brute force and simulation."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import binom, false_discovery_control, rankdata
from sklearn import metrics as reference

from helpers.hospitals import plan
from helpers.reference_metrics import REFERENCE
from repbench.config.settings import Statistics
from repbench.errors import RepbenchError
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.resampling import Resampler
from repbench.io.schemas import PROBES


def resampler(ids, resamples=2000, seed=123):
    return Resampler(ids, Statistics(resamples=resamples, seed=seed, confidence=0.95))


def paired_p_values(resampler, *outcome, family=1):
    return resampler.p_values(lambda swaps: resampler.swapped(*outcome, swaps), family)


def test_the_interval_equals_a_plain_bootstrap_over_patients():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(40) * 3, rng.integers(1, 5, 40))
    labels = rng.integers(2, size=len(patients)).astype(float)
    predictions = expit(labels + rng.normal(size=len(labels))).round(1)
    ours = resampler(patients, resamples=200)
    interval = ours.interval(ours.estimates("binary", labels, predictions, ours.units(patients))["auroc"])
    draws, scores = np.random.default_rng(123), []
    for _ in range(200):
        rows = np.concatenate([np.flatnonzero(patients == 3 * drawn) for drawn in draws.integers(40, size=40)])
        scores.append(reference.roc_auc_score(labels[rows], predictions[rows]))
    assert interval == pytest.approx(np.percentile(scores, [2.5, 97.5]))


@pytest.mark.parametrize("task", REFERENCE)
def test_the_paired_test_equals_trying_every_swap(task):
    rng = np.random.default_rng(3)
    patients = np.array([0, 0, 1, 2, 2, 2, 3, 4, 5, 5, 6, 6])
    labels = np.tile([0.0, 1], 6) if task == "binary" else rng.random(12).round(1)
    first, second = (0.4 * labels + 0.6 * rng.random(12)).round(1), rng.random(12) / 2
    ours = resampler(patients, resamples=20_000)
    found = paired_p_values(ours, task, labels, first, second, ours.units(patients))
    for metric, function in REFERENCE[task].items():
        a, b = (rankdata(first), rankdata(second)) if metric in ("auroc", "auprc", "spearman") else (first, second)
        swaps = [np.array(swap)[patients] for swap in itertools.product([False, True], repeat=7)]
        gaps = np.abs([function(labels, np.where(s, b, a)) - function(labels, np.where(s, a, b)) for s in swaps])
        assert found[metric] == pytest.approx(np.mean(gaps >= gaps[0] - 1e-9), abs=0.012), metric


def test_p_runs_from_one_over_2001_to_one():
    labels, units = np.tile([0.0, 1], 100), np.arange(200)
    good, noise = 0.25 + labels / 2, np.random.default_rng(0).random(200)
    assert paired_p_values(resampler(units), "binary", labels, good, noise, units)["auroc"] == 1 / 2001
    assert set(paired_p_values(resampler(units), "binary", labels, noise, noise, units).values()) == {1}


def test_permutations_go_on_until_the_least_p_survives_adjustment_unless_that_is_switched_off():
    labels, units = np.tile([0.0, 1], 100), np.arange(200)
    arms = 0.25 + labels / 2, np.random.default_rng(0).random(200)
    p = paired_p_values(resampler(units), "binary", labels, *arms, units, family=528)["auroc"]
    assert 0.0499 < false_discovery_control([p, *[1] * 527])[0] < 0.05
    published = Resampler(units, plan("paper.yaml").settings.statistics)
    assert paired_p_values(published, "binary", labels, *arms, units, family=528)["auroc"] == 1 / 2001


def test_a_p_from_further_permutations_is_uniform_under_the_null():
    """Twenty permutations alone give no p under 1 / 21."""
    rng, units, runs, p_values = np.random.default_rng(0), np.arange(40), 3000, []
    for run in range(runs):
        gaps = rng.normal(size=(1, 40))

        def under(swaps, gaps=gaps):
            moved = swaps.swapped.sums(gaps, units)[0]
            return {"sum": (gaps.sum() - moved, moved)}

        p_values.append(resampler(units, resamples=20, seed=run).p_values(under, family=10)["sum"])
    for level in (0.01, 0.03, 0.1, 0.3, 0.6):
        low, high = binom.interval(0.999, runs, level)
        assert 0.9 * low <= np.sum(np.array(p_values) <= level) <= high


def test_an_experiment_draws_for_the_family_of_all_its_arms_outcomes_and_seeds():
    ids, labels = np.arange(60), np.tile([0.0, 1], 30)
    probes = pl.DataFrame([(name, 9, 9, 60, 1.0, 0.5, None) for name in "xy"], schema=PROBES, orient="row")
    keys = pl.DataFrame({"subject_id": ids, "admission_id": ids, "label": labels}).join(
        probes[["outcome"]], how="cross"
    )
    arms = {arm: ArmResults(keys.with_columns(prediction="label"), probes) for arm in ("b", "c", "d", "trees")}
    arms["a"] = ArmResults(keys.with_columns(prediction=1 - pl.col("label")), probes)
    tasks = dict.fromkeys("xy", "binary")
    tests = evaluate_experiment("e", 1, arms, "a", tasks, resampler(ids, 20), "subject_id", seeds=3)[1]
    assert tests.filter(metric="auroc", outcome="x")["p"].to_list() == [1 / 361] * 3 + [1 / 121]


def rejections(task, by_patient, gain=0.0, scale=1.0, runs=400):
    """Each arm errs in the same way on all of a patient's admissions."""
    rng, patients = np.random.default_rng(1), np.repeat(np.arange(60), 4)
    units = patients if by_patient else np.arange(len(patients))
    rejected = []
    for run in range(runs):
        truth, error_a, error_b, luck = rng.normal(size=(4, 60))[:, patients]
        labels = (truth + luck > 0).astype(float) if task == "binary" else truth + luck
        first, second = truth + (1 - gain) * error_a, scale * (truth + error_b)
        if task == "binary":
            first, second = expit(first), expit(second)
        rejected.append(paired_p_values(resampler(units, resamples=199, seed=run), task, labels, first, second, units))
    return (pl.DataFrame(rejected) <= 0.05).mean().row(0, named=True)


@pytest.mark.parametrize("task", REFERENCE)
def test_the_paired_test_holds_its_level_under_the_null(task):
    # Three standard errors of 400 runs at 5% are 3.3%.
    assert rejections(task, by_patient=True) == pytest.approx(dict.fromkeys(REFERENCE[task], 0.05), abs=0.033)


def test_swapping_admissions_instead_of_patients_would_not():
    assert rejections("binary", by_patient=False)["auroc"] > 0.2


def test_power_does_not_depend_on_the_scale_of_the_scores():
    power = [rejections("regression", True, gain=1, scale=scale, runs=100)["spearman"] for scale in (1, 0.01)]
    assert power[0] == power[1] > 0.4


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_nan_prediction_is_refused_and_not_ranked(task):
    labels, units = np.array([0.0, 1, 0, 1]), np.arange(4)
    resampler = Resampler(units, Statistics(resamples=20, seed=0, confidence=0.95))
    with pytest.raises(RepbenchError, match="NaN"):
        paired_p_values(resampler, task, labels, np.array([0.1, np.nan, 0.3, 0.4]), labels, units)
