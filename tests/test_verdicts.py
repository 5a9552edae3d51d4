"""Verdicts against SciPy, and on simulated experiments in which the truth is known."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from repbench.analysis.differences import best_arms
from repbench.analysis.scores import outcome_scores
from repbench.analysis.tables import table_of
from repbench.analysis.verdicts import recommend, verdicts_table
from repbench.config.settings import Statistics
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.seeds import Difference
from repbench.report.verdict_sentences import against_baselines

TASKS = {"death": "binary", "stay": "regression"}


def experiment(rng, seeds, gain=0.0, seed_spread=0.2, own_noise=1.0, patients=200, shared_noise=0.0, margin=0.01):
    """Each training has a skill of its own, and errs on each patient in its own way and in its arm's."""
    ids, truth = np.arange(patients), rng.normal(size=patients)
    labels = {"death": (truth > 0.3).astype(float), "stay": truth}

    def training(skill, shared):
        scores = (skill + seed_spread * rng.normal()) * truth + shared + own_noise * rng.normal(size=patients)
        frames = (
            {"subject_id": ids, "admission_id": ids, "outcome": name, "label": own, "prediction": scores}
            for name, own in labels.items()
        )
        return pl.concat(map(pl.DataFrame, frames))

    predictions = {}
    for arm, skill in (("copy", 1 + gain), ("reference", 1)):
        shared = shared_noise * rng.normal(size=patients)
        predictions[arm] = [training(skill, shared) for _ in range(seeds)]
    resampler = Resampler(ids, Statistics(resamples=100, seed=0, confidence=0.95, margin=margin))
    scores = list(outcome_scores(predictions, TASKS, resampler, "admission_id", 11))
    return verdicts_table("it", [("copy", "reference")], scores, TASKS, resampler)


def test_without_patient_error_it_is_the_paired_t_test():
    by_seed = np.array([0.02, 0.05, 0.03, 0.06])
    difference, expected = Difference.of(by_seed, Estimate(0.04, np.full(9, 0.04))), stats.ttest_1samp(by_seed, 0)
    assert difference.p_value(0.04) == pytest.approx(expected.pvalue)
    assert 0.04 + difference.reach(0.05) == pytest.approx(expected.confidence_interval().high)


def test_the_two_errors_join_as_worked_by_hand():
    difference = Difference(0.1, seeds=2, seed_error=0.003, patient_error=0.02)
    assert difference.reach(0.05) == pytest.approx(np.hypot(12.7062 * 0.003, 1.95996 * 0.02), rel=1e-5)
    assert difference.p_value(difference.reach(0.05)) == pytest.approx(0.05)
    assert [Difference(0, 2, 0, 0).p_value(distance) < 1e-12 for distance in (0, 0.01)] == [False, True]


@pytest.mark.parametrize(
    ("seeds", "noise"),
    [
        (2, {"seed_spread": 0.4}),
        (3, {"seed_spread": 0.4}),
        (5, {"seed_spread": 0, "own_noise": 0.1, "shared_noise": 1}),
    ],
    ids=["two seeds", "three seeds", "patients alone"],
)
def test_two_copies_of_one_arm_are_called_different_no_more_often_than_the_level(seeds, noise):
    rng, trials = np.random.default_rng(0), 150
    overall = pl.concat(experiment(rng, seeds, **noise) for _ in range(trials)).filter(outcome="overall")
    assert overall["verdict"].is_in(["better", "worse"]).sum() <= stats.binom.ppf(0.99, trials, 0.05)
    if noise["seed_spread"]:
        assert ((overall["patients_low"] > 0) | (overall["patients_high"] < 0)).mean() > 0.3


@pytest.mark.parametrize(("gain", "verdict"), [(1, "better"), (-0.6, "worse")])
def test_a_planted_gain_is_found(gain, verdict):
    rng = np.random.default_rng(0)
    found = pl.concat(experiment(rng, 5, gain, seed_spread=0.1) for _ in range(20))
    assert (found["verdict"] == verdict).mean() > 0.9


def test_only_a_difference_shown_to_be_within_the_margin_is_equivalent():
    rng = np.random.default_rng(0)
    wide, narrow = (
        pl.concat(experiment(rng, 5, seed_spread=0.01, patients=1000, margin=margin) for _ in range(10))["verdict"]
        for margin in (0.06, 0.001)
    )
    assert (wide == "equivalent").mean() > 0.9
    assert "equivalent" not in set(narrow)


def test_one_seed_gives_no_verdict_and_says_so():
    table = experiment(np.random.default_rng(0), 1, gain=3)
    assert (table["patients_low"] > 0).all()
    assert (set(table["verdict"]), table["ci_low"].count()) == ({"undetermined"}, 0)
    assert table["note"].str.contains("one seed").all()


def test_an_outcome_with_few_cases_gets_no_verdict_and_stays_out_of_the_overall_one():
    overall, death, stay = experiment(np.random.default_rng(0), 3, gain=3, patients=20).to_dicts()
    assert (death["verdict"], death["note"]) == ("undetermined", "too few held-out cases")
    assert (overall["outcomes"], overall["delta"]) == (1, stay["delta"])


def test_the_recommendation_is_by_tuning_scores_on_outcomes_with_enough_tuning_cases():
    def probes(death, stay):
        return pl.DataFrame({"outcome": ["death", "stay"] * 2, "tuning_score": [death, stay[0], death, stay[1]]})

    def labels(deaths):
        return pl.DataFrame({"outcome": ["death"] * 30 + ["stay"] * 30, "value": np.float64(np.arange(60) < deaths)})

    arms = {"a": probes(0.6, (0.5, 0.7)), "b": probes(0.9, (0.8, 0.2))}
    assert recommend(arms, labels(10), TASKS) == {"arm": "b", "tuning_score": pytest.approx(0.7), "tuning_outcomes": 2}
    assert recommend(arms, labels(9), TASKS) == {"arm": "a", "tuning_score": pytest.approx(0.6), "tuning_outcomes": 1}
    assert recommend(arms, labels(9).head(30), TASKS)["arm"] is None


def test_baselines_neither_change_the_arms_adjusted_p_nor_count_as_the_best_arm():
    key = {"experiment": "it", "reference": "a", "seed": 1, "outcome": "death", "metric": "auroc", "delta": 0.1}
    rows = [{**key, "arm": arm, "p": p, "value": 1 - p} for arm, p in (("b", 0.04), ("c", 0.5), ("trees", 0.001))]
    comparisons = with_adjusted_p(table_of("comparisons", rows))
    assert comparisons["p_adjusted"].to_list() == pytest.approx([0.08, 0.5, 0.001])
    assert best_arms(table_of("metrics", rows), comparisons, "auroc", 0.95)["arm"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"seeds": 1, "patients_low": 0.01}, "pretraining beats the baselines"),
        ({"seeds": 1, "patients_low": -0.01}, "is not shown to beat"),
        ({"seeds": 1, "patients_low": -0.2, "patients_high": -0.1}, "does not beat the baselines"),
        ({"seeds": 3, "patients_low": 0.01}, "is not shown to beat"),
        ({"seeds": 3, "verdict": "better"}, "pretraining beats the baselines"),
        ({"delta": None}, "could not be tested against trees"),
    ],
)
def test_pretraining_is_said_to_beat_a_baseline_only_if_the_test_allows(row, words):
    shared = {"arm": "a", "reference": "trees", "outcome": "overall", "delta": 0.1, "patients_high": 0.2}
    tables = {"it_baselines": table_of("verdicts", [{**shared, "verdict": "undetermined", **row}])}
    beats, sentence = against_baselines("it", tables)
    assert (words in sentence, beats) == (True, "beats" in words)


@pytest.mark.parametrize(("untrained", "beats"), [("worse", True), ("undetermined", False)])
def test_a_lead_that_may_be_the_representations_is_not_credited_to_pretraining(untrained, beats):
    shared = {"outcome": "overall", "seeds": 3, "delta": 0.1}
    tables = {
        "it_baselines": table_of("verdicts", [{**shared, "arm": "b", "reference": "untrained", "verdict": "better"}]),
        "it_verdicts": table_of("verdicts", [{**shared, "arm": "untrained", "reference": "a", "verdict": untrained}]),
    }
    assert against_baselines("it", tables)[0] == beats


def test_a_verdict_follows_its_interval_and_is_marked_if_it_does_not_survive_adjustment():
    rng = np.random.default_rng(0)
    table = pl.concat(experiment(rng, 3, gain=0.6, seed_spread=0.1) for _ in range(30))
    is_better, is_marked = table["verdict"] == "better", table["note"].is_not_null()
    assert is_better.equals(table["ci_low"] > 0)
    assert is_marked.equals(is_better & (table["p_adjusted"] >= 0.05))
    assert 0 < is_marked.sum() < is_better.sum()
