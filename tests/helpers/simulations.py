"""Experiments in which the truth is known. Run this file for the figures in docs/results.md."""

import numpy as np
import polars as pl
from scipy.stats import norm

from repbench.config.settings import Statistics
from repbench.evaluation.banerjee import Difference, SeedVariances, SideVariance, bonferroni_level, seed_variances
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.scores import OutcomeScores, outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table

CASES = 200
SETTINGS = Statistics(resamples=20, seed=0, confidence=0.95)
RESAMPLER = Resampler(np.arange(2), SETTINGS)


def handmade(**by_seed):
    """Scores on one outcome, with no error from patients."""
    by_seed = {arm: np.array(own, dtype=float) for arm, own in by_seed.items()}
    by_arm = {arm: Estimate(own.mean(), np.full(20, own.mean())) for arm, own in by_seed.items()}
    return [OutcomeScores("auroc", False, by_arm, "death", by_seed, 100)]


def judge(pairs, scores, arms, chosen_among=1):
    comparisons = pair_comparisons(pairs, scores, {"death": "binary"}, arms, RESAMPLER)
    return verdicts_table("it", comparisons, SETTINGS, chosen_among)


def equal_variances(variance):
    return SeedVariances((SideVariance(variance), SideVariance(variance)), variance, 2)


def drawn_scores(runs, arms=12, seeds=3, noisy=None, patient_sd=0.0, ahead=()):
    """By arm, a row of seeds' scores for each experiment. Arm 0 is the reference, and a seed's sd is 1.

    Those `ahead` lead by what one test with known variance finds 80% of the time.
    """
    rng, scores = np.random.default_rng(0), {}
    lead = (norm.isf(0.025) + norm.ppf(0.8)) * np.sqrt(2 / seeds + 2 * patient_sd**2)
    for arm in range(arms):
        luck = (3 if arm == noisy else 1) * rng.normal(size=(runs, seeds)) + patient_sd * rng.normal(size=(runs, 1))
        scores[str(arm)] = luck + lead * (arm in ahead)
    return scores


def signs(scores, patient_sd=0.0):
    """1 for better, -1 for worse and else 0: a row for each arm but the reference, and a column for each experiment."""
    (reference, *others), found = scores, []
    for arm in others:
        delta, noise = (
            (scores[arm] - scores[reference]).mean(axis=1),
            seed_variances(scores, [arm], [reference], [*scores]),
        )
        difference = Difference(delta, scores[arm].shape[1], noise, patient_sd * 2**0.5, CASES)
        found.append(np.sign(delta) * (abs(delta) > difference.half_width(bonferroni_level(0.95, len(others)))))
    return np.array(found)


def false_verdicts(runs, patient_sd=0.0, **design):
    return signs(drawn_scores(runs, patient_sd=patient_sd, **design), patient_sd).any(axis=0).mean()


def power(runs, patient_sd=0.0, ahead=(1,), **design):
    return (signs(drawn_scores(runs, patient_sd=patient_sd, ahead=ahead, **design), patient_sd)[0] == 1).mean()


def from_predictions(rng, noisy=None, seed_sd=0.2, arm_noise=0.0, patients=150):
    """The overall verdicts on 12 equal arms. Each training has a skill, and each arm errs on patients in its way."""
    ids, truth, predictions = np.arange(patients), rng.normal(size=patients), {}
    keys = pl.DataFrame({"subject_id": ids, "admission_id": ids, "outcome": "it", "label": np.float64(truth > 0.5)})
    seen = truth + rng.normal(size=patients)
    common = rng.normal(size=patients)
    for arm in range(12):
        errors = common + arm_noise * rng.normal(size=patients)
        skills = 1 + seed_sd * (3 if arm == noisy else 1) * rng.normal(size=3)
        predictions[str(arm)] = [keys.with_columns(prediction=skill * seen + errors) for skill in skills]
    resampler, tasks = Resampler(ids, Statistics(resamples=127, seed=0, confidence=0.95)), {"it": "binary"}
    scores, arms = list(outcome_scores(predictions, tasks, resampler, "subject_id", 11)), list(predictions)
    comparisons = pair_comparisons([(arm, "0") for arm in arms[1:]], scores, tasks, arms, resampler)
    return verdicts_table("it", (each for each in comparisons if each.row["outcome"] == "overall"), resampler.settings)


if __name__ == "__main__":
    print("arms, seeds, patient sd | false: equal noise, noisy reference, noisy other | power: one arm ahead, all")
    for arms, seeds, sd in ((12, 3, 0), (12, 3, 0.6), (12, 2, 0), (12, 5, 0), (10, 3, 0), (4, 3, 0), (2, 3, 0)):
        design = {"runs": 200_000, "arms": arms, "seeds": seeds, "patient_sd": sd}
        found = [false_verdicts(noisy=noisy, **design) for noisy in (None, 0, 1)]
        found += [power(ahead=ahead, **design) for ahead in ((1,), range(1, arms))]
        print(arms, seeds, sd, np.round(found, 3))
