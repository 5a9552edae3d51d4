"""The level and the power of the verdicts, on seeded simulations."""

import numpy as np
import pytest

from helpers.simulations import CASES, drawn_scores, false_verdicts, from_predictions, power, signs
from repbench.config.settings import Statistics
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.scores import OutcomeScores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table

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
