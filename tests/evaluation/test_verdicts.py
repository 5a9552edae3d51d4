"""Verdicts on simulated experiments in which the truth is known."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from helpers.report import table_of
from helpers.simulations import handmade, judge
from repbench.config.settings import Statistics
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.report.topics.baselines import against_baselines
from repbench.report.topics.best_arms import best_arms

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
    comparisons = pair_comparisons([("copy", "reference")], scores, TASKS, list(predictions), resampler)
    return verdicts_table("it", comparisons, resampler.settings)


def test_an_arm_without_a_score_stays_out_of_the_pool_and_the_family():
    arms = {"a": [0.7, 0.8, 0.75], "b": [0.5, 0.52, 0.51]}
    with_it = judge([("a", "b"), ("c", "b")], handmade(**arms, c=[0.5, np.nan, 0.6]), "abc")
    assert with_it.filter(arm="a").equals(judge([("a", "b")], handmade(**arms), "ab"))


def test_equivalence_is_adjusted_too():
    arms = {"a": [0.699, 0.7, 0.701], "b": [0.701, 0.7, 0.699]}
    alone, among = (judge([("a", "b")], handmade(**arms), "ab", count).row(0, named=True) for count in (1, 12))
    assert (alone["verdict"], among["verdict"]) == ("equivalent", "undetermined")
    assert among["p_equivalent"] == pytest.approx(12 * 2 * stats.t.sf(0.01 / (0.001 * (2 / 3) ** 0.5), 2))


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
    assert overall["ci_low"].count() == trials
    # An interval over patients alone is misled exactly where the seeds differ.
    misled = ((overall["patients_low"] > 0) | (overall["patients_high"] < 0)).mean()
    assert (misled > 0.3) == bool(noise["seed_spread"])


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
    assert (table["patients_low"] > 0).all(ignore_nulls=False)
    assert (set(table["verdict"]), table["ci_low"].count()) == ({"undetermined"}, 0)
    assert table["note"].str.contains("one seed").all(ignore_nulls=False)


def test_an_outcome_with_few_cases_gets_no_verdict_and_stays_out_of_the_overall_one():
    overall, death, stay = experiment(np.random.default_rng(0), 3, gain=3, patients=20).to_dicts()
    assert (death["verdict"], death["note"]) == ("undetermined", "too few held-out cases")
    assert (overall["outcomes"], overall["delta"]) == (1, stay["delta"])


def test_baselines_neither_change_the_arms_adjusted_p_nor_count_as_the_best_arm():
    key = {"experiment": "it", "reference": "a", "seed": 1, "outcome": "death", "metric": "auroc", "delta": 0.1}
    rows = [{**key, "arm": arm, "p": p, "value": 1 - p} for arm, p in (("b", 0.04), ("c", 0.5), ("trees", 0.001))]
    comparisons = with_adjusted_p(table_of("comparisons", rows))
    assert comparisons["p_adjusted"].to_list() == pytest.approx([0.08, 0.5, 0.001])
    assert best_arms(table_of("metrics", rows), table_of("verdicts", rows), "auroc")["arm"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"seeds": 1, "patients_low": 0.01}, "one seed can't show"),
        ({"seeds": 1, "patients_low": -0.2, "patients_high": -0.1}, "one seed can't show"),
        ({"seeds": 3, "patients_low": 0.01}, "is not shown to beat"),
        ({"seeds": 3, "verdict": "worse"}, "does not beat the baselines"),
        ({"seeds": 3, "verdict": "better"}, "pretraining beats the baselines"),
        ({"seeds": 3, "verdict": "better", "reference": "trees"}, "But untrained was not run"),
        ({"delta": None}, "could not be tested against untrained"),
    ],
)
def test_pretraining_is_said_to_beat_a_baseline_only_if_the_test_allows(row, words):
    shared = {"arm": "a", "reference": "untrained", "outcome": "overall", "delta": 0.1, "patients_high": 0.2}
    tables = {"baselines": table_of("verdicts", [{**shared, "verdict": "undetermined", **row}])}
    beats, sentence = against_baselines("it", tables)
    assert (words in sentence, beats) == (True, "beats" in words)


@pytest.mark.parametrize(("untrained", "beats"), [("worse", True), ("undetermined", False)])
def test_a_lead_that_may_be_the_representations_is_not_credited_to_pretraining(untrained, beats):
    shared = {"outcome": "overall", "seeds": 3, "delta": 0.1}
    tables = {
        "baselines": table_of("verdicts", [{**shared, "arm": "b", "reference": "untrained", "verdict": "better"}]),
        "verdicts": table_of("verdicts", [{**shared, "arm": "untrained", "reference": "a", "verdict": untrained}]),
    }
    assert against_baselines("it", tables)[0] == beats


def test_a_verdict_agrees_with_its_interval_and_its_adjusted_p():
    rng = np.random.default_rng(0)
    table = pl.concat(experiment(rng, 4, gain, seed_spread=0.05, margin=0.1) for gain in np.linspace(-0.6, 1, 30))
    is_within = (table["ci_low"] > -0.1) & (table["ci_high"] < 0.1)
    assert set(table["verdict"]) == {"better", "worse", "equivalent", "undetermined"}
    assert (table["verdict"] == "equivalent").equals(is_within)
    assert (table["verdict"] == "better").equals(~is_within & (table["ci_low"] > 0))
    assert (table["verdict"] == "worse").equals(~is_within & (table["ci_high"] < 0))
    assert (table["p_equivalent"] < 0.05).equals(is_within)
    assert (table["p_adjusted"] < 0.05).equals((table["ci_low"] > 0) | (table["ci_high"] < 0))
