"""The test behind the verdicts: against SciPy and by hand, and its level and power on seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from helpers.simulations import (
    CASES,
    RESAMPLER,
    drawn_scores,
    equal_variances,
    false_verdicts,
    from_predictions,
    handmade,
    judge,
    power,
    signs,
)
from repbench.config.settings import Statistics
from repbench.evaluation.banerjee import Difference
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.scores import OutcomeScores
from repbench.evaluation.verdicts import compare_arms, pair_comparisons, verdicts_table

RUNS = 40_000
NOISY = pytest.mark.parametrize("noisy", [None, 0, 1], ids=["equal noise", "noisy reference", "noisy other"])
# At 0.6, patients add as much variance as three seeds do.
PATIENTS = pytest.mark.parametrize("patient_sd", [0, 0.6])


@NOISY
@PATIENTS
def test_at_most_5_percent_of_experiments_with_12_equal_arms_get_a_false_verdict(noisy, patient_sd):
    assert false_verdicts(RUNS, patient_sd, noisy=noisy) <= 0.05


@NOISY
@pytest.mark.parametrize(("arms", "seeds"), [(2, 2), (2, 3), (4, 3), (12, 2), (12, 5)])
def test_the_level_holds_in_other_designs(noisy, arms, seeds):
    assert false_verdicts(RUNS, noisy=noisy, arms=arms, seeds=seeds) <= 0.05


@PATIENTS
def test_power_is_at_least_30_percent(patient_sd):
    assert power(RUNS, patient_sd) >= 0.30


@PATIENTS
def test_the_table_gives_the_verdicts_that_the_simulations_count(patient_sd):
    """Those call the test on many experiments at once, and the table calls it on one."""
    drawn = drawn_scores(40, noisy=0, patient_sd=patient_sd, ahead=(1, 2, 3))
    resampler, arms = Resampler(np.arange(2), Statistics(resamples=20, seed=0, confidence=0.95)), list(drawn)
    # Against a reference without any, these resamples give each difference the standard error that is simulated.
    spread, found = patient_sd * np.array([-1.0, 1]), []
    for run in range(40):
        by_seed = {arm: own[run] for arm, own in drawn.items()}
        by_arm = {arm: Estimate(own.mean(), own.mean() + spread * (arm != "0")) for arm, own in by_seed.items()}
        scores = [OutcomeScores("auroc", False, by_arm, "it", by_seed, CASES)]
        comparisons = pair_comparisons([(arm, "0") for arm in arms[1:]], scores, {"it": "binary"}, arms, resampler)
        verdicts = verdicts_table("it", comparisons, resampler.settings).filter(outcome="overall")["verdict"]
        found.append([{"better": 1, "worse": -1, "undetermined": 0}[own] for own in verdicts])
    assert np.array_equal(np.transpose(found), signs(drawn, patient_sd))
    assert np.count_nonzero(found) > 10


@pytest.mark.parametrize(
    "noise", [{"noisy": 0, "seed_sd": 0.1}, {"seed_sd": 0, "arm_noise": 1}], ids=["seeds", "patients"]
)
def test_from_predictions_on_the_level_holds_where_an_interval_over_patients_fails(noise):
    rng = np.random.default_rng(0)
    tables = [from_predictions(rng, **noise) for _ in range(60)]
    assert np.mean([table["verdict"].is_in(["better", "worse"]).any() for table in tables]) <= 0.05
    assert np.mean([((table["patients_low"] > 0) | (table["patients_high"] < 0)).any() for table in tables]) > 0.15


def test_with_two_arms_it_is_welchs_statistic_on_one_arms_degrees_of_freedom():
    a, b = [0.72, 0.75, 0.73, 0.78], [0.70, 0.69, 0.71, 0.68]
    row = judge([("a", "b")], handmade(a=a, b=b), ["a", "b"]).row(0, named=True)
    t = stats.ttest_ind(a, b, equal_var=False).statistic
    assert row["p"] == row["p_adjusted"] == pytest.approx(2 * stats.t.sf(t, 3))
    assert row["ci_high"] == pytest.approx(0.05 + stats.t.isf(0.025, 3) * 0.05 / t)


def test_with_many_like_arms_it_is_the_pooled_t_test_with_bonferronis_adjustment():
    arms = {f"a{n}": 0.7 + 0.05 * (n == 1) + np.roll([-0.01, 0, 0.01], n) for n in range(12)}
    row = judge([(arm, "a0") for arm in list(arms)[1:]], handmade(**arms), list(arms)).row(0, named=True)
    error = 0.01 * (2 / 3) ** 0.5
    assert (row["comparisons"], row["verdict"]) == (11, "better")
    assert row["p_adjusted"] == pytest.approx(11 * 2 * stats.t.sf(0.05 / error, 24))
    assert row["ci_low"] == pytest.approx(0.05 - stats.t.isf(0.025 / 11, 24) * error)


# With three arms and three seeds, a variance is raised at most by the square of t(2) / t(4).
MAX_INFLATION = (4.302653 / 2.776445) ** 2


@pytest.mark.parametrize(
    ("changes", "pair", "variance"),
    [
        ({"c": [-4, 0, 4]}, "ab", 2 * (1 + 1 + 16) / 3),
        ({"a": [-4, 0, 4]}, "ab", 16 + 1),
        ({"b": [0.2, 1.2, 2.2]}, "ab", 1 + 1.2**2),
        ({"b": [9, 10, 11]}, "ab", 1 + MAX_INFLATION),
        ({"a": [9, 10, 11]}, "ab", 2),
        ({"x": [5, 5, 5], "a": [0, 0, 0]}, "ax", 2 * 2 / 3),
        ({"x": [-2, 0, 2]}, "ax", 1 + 4 * MAX_INFLATION),
        ({"x": [-2, 0, 2]}, "xa", 1 + 4 * MAX_INFLATION),
    ],
    ids=["pooled", "own", "reference apart", "far apart", "arm apart", "fixed baseline", "baseline", "reversed"],
)
def test_the_seed_variance_by_hand(changes, pair, variance):
    scores = handmade(**dict.fromkeys("abc", (-1, 0, 1)) | changes)
    assert compare_arms(*pair, scores, "abc", RESAMPLER)[1].seed_error == pytest.approx((variance / 3) ** 0.5)


def test_the_two_errors_join_as_worked_by_hand():
    difference = Difference(0.1, 2, equal_variances(0.003**2), patient_error=0.02, cases=21)
    assert difference.half_width(0.05) == pytest.approx(np.hypot(12.7062 * 0.003, 2.08596 * 0.02), rel=1e-5)
    assert difference.p_value(difference.half_width(0.05)) == pytest.approx(0.05)
    assert [Difference(0, 2, equal_variances(0), 0, 21).p_value(distance) < 1e-12 for distance in (0, 0.01)] == [
        False,
        True,
    ]
