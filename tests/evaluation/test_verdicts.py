"""Verdicts against SciPy, and on simulated experiments in which the truth is known."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from helpers.hospitals import plan
from repbench.config.settings import Statistics
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.recommendation import best_on_tuning, recommended_table
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.sample_size import what_would_settle
from repbench.evaluation.scores import OutcomeScores, outcome_scores
from repbench.evaluation.seeds import Difference, SeedNoise, Side
from repbench.evaluation.verdicts import compared, pair_comparisons, verdicts_table
from repbench.pipeline.report_plan import Contents
from repbench.report.table_files import table_of
from repbench.report.topics.differences import best_arms
from repbench.report.verdict_sentences import against_baselines

SETTINGS = Statistics(resamples=20, seed=0, confidence=0.95)
RESAMPLER = Resampler(np.arange(2), SETTINGS)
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


def handmade(**by_seed):
    """Scores on one outcome, with no error from patients."""
    by_seed = {arm: np.array(own, dtype=float) for arm, own in by_seed.items()}
    by_arm = {arm: Estimate(own.mean(), np.full(20, own.mean())) for arm, own in by_seed.items()}
    return [OutcomeScores("auroc", False, by_arm, "death", by_seed, 100)]


def judge(pairs, scores, arms, chosen_among=1):
    comparisons = pair_comparisons(pairs, scores, {"death": "binary"}, arms, RESAMPLER)
    return verdicts_table("it", comparisons, SETTINGS, chosen_among)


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
MOST = (4.302653 / 2.776445) ** 2


@pytest.mark.parametrize(
    ("changes", "pair", "variance"),
    [
        ({"c": [-4, 0, 4]}, "ab", 2 * (1 + 1 + 16) / 3),
        ({"a": [-4, 0, 4]}, "ab", 16 + 1),
        ({"b": [0.2, 1.2, 2.2]}, "ab", 1 + 1.2**2),
        ({"b": [9, 10, 11]}, "ab", 1 + MOST),
        ({"a": [9, 10, 11]}, "ab", 2),
        ({"x": [5, 5, 5], "a": [0, 0, 0]}, "ax", 2 * 2 / 3),
        ({"x": [-2, 0, 2]}, "ax", 1 + 4 * MOST),
        ({"x": [-2, 0, 2]}, "xa", 1 + 4 * MOST),
    ],
    ids=["pooled", "own", "reference apart", "far apart", "arm apart", "fixed baseline", "baseline", "reversed"],
)
def test_the_seed_variance_by_hand(changes, pair, variance):
    scores = handmade(**dict.fromkeys("abc", (-1, 0, 1)) | changes)
    assert compared(*pair, scores, "abc", RESAMPLER)[1].seed_error == pytest.approx((variance / 3) ** 0.5)


def test_an_arm_without_a_score_stays_out_of_the_pool_and_the_family():
    arms = {"a": [0.7, 0.8, 0.75], "b": [0.5, 0.52, 0.51]}
    with_it = judge([("a", "b"), ("c", "b")], handmade(**arms, c=[0.5, np.nan, 0.6]), "abc")
    assert with_it.filter(arm="a").equals(judge([("a", "b")], handmade(**arms), "ab"))


def test_equivalence_is_adjusted_too():
    arms = {"a": [0.699, 0.7, 0.701], "b": [0.701, 0.7, 0.699]}
    alone, among = (judge([("a", "b")], handmade(**arms), "ab", count).row(0, named=True) for count in (1, 12))
    assert (alone["verdict"], among["verdict"]) == ("equivalent", "undetermined")
    assert among["p_equivalent"] == pytest.approx(12 * 2 * stats.t.sf(0.01 / (0.001 * (2 / 3) ** 0.5), 2))


def noise(variance):
    return SeedNoise((Side(variance), Side(variance)), variance, 2)


def test_the_two_errors_join_as_worked_by_hand():
    difference = Difference(0.1, 2, noise(0.003**2), patient_error=0.02, cases=21)
    assert difference.reach(0.05) == pytest.approx(np.hypot(12.7062 * 0.003, 2.08596 * 0.02), rel=1e-5)
    assert difference.p_value(difference.reach(0.05)) == pytest.approx(0.05)
    assert [Difference(0, 2, noise(0), 0, 21).p_value(distance) < 1e-12 for distance in (0, 0.01)] == [False, True]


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


def test_the_candidate_is_chosen_on_outcomes_with_enough_tuning_patients():
    def probes(death, stay):
        return pl.DataFrame({"outcome": ["death", "stay"] * 2, "tuning_score": [death, stay[0], death, stay[1]]})

    def chosen(labels):
        return tuple(best_on_tuning(arms, labels, TASKS).get(key) for key in ("candidate", "tuning_score"))

    columns = {"outcome": ["death"] * 30 + ["stay"] * 30, "value": np.float64(np.arange(60) < 10)}
    labels = pl.DataFrame(columns).with_row_index("subject_id")
    nine_patients = labels.with_columns(pl.col("subject_id").clip(1))
    arms = {"a": probes(0.6, (0.5, 0.7)), "b": probes(0.9, (0.8, 0.2))}
    assert chosen(labels) == ("b", pytest.approx(0.7))
    assert chosen(nine_patients) == ("a", pytest.approx(0.6))
    assert chosen(nine_patients.head(30)) == (None, None)


def test_a_control_is_no_candidate():
    assert Contents(plan()).candidates_of("exp3") == ["meds", "mapped"]
    assert best_on_tuning({}, pl.DataFrame(), TASKS) == {"candidate": None, "note": "every arm is a control"}


@pytest.mark.parametrize(
    ("baselines", "arm", "note"),
    [
        ({"untrained": [0.59, 0.6, 0.61]}, "a", None),
        ({"untrained": [0.75, 0.76, 0.77]}, None, r"not shown to beat untrained\. If its lead of \+0.040 holds, about"),
        ({"untrained": [0.8, 0.81, 0.82]}, None, "more seeds or patients would not help"),
        ({"untrained": [0.94, 0.95, 0.96]}, None, "is worse than untrained"),
        ({"untrained": [0.6]}, None, "one seed can't .* That takes 3 or more seeds$"),
        ({"trees": [0.5, 0.5, 0.5]}, None, "untrained, which was not run. Add it to baselines"),
    ],
)
def test_only_an_arm_that_is_shown_to_beat_untrained_is_recommended(baselines, arm, note):
    seeds = len(*baselines.values())
    scores = handmade(a=[0.79, 0.8, 0.81][:seeds], b=[0.69, 0.7, 0.71][:seeds], **baselines)
    tables = {"verdicts": judge([("a", "b")], scores, "ab"), "baselines": judge([("a", *baselines)], scores, "ab", 2)}
    choice = {"candidate": "a", "candidates": 2}
    row = recommended_table("it", choice, scores, tables, "ab", RESAMPLER, 100).row(0, named=True)
    assert (row["arm"], row["candidate"]) == (arm, "a")
    assert re.search(note, row["note"]) if note else row["note"] is None


def test_the_seeds_that_would_settle_it_do_so_four_times_in_five():
    advice = what_would_settle(0.02, Difference(0.02, 3, noise(0.02**2), 0, 100), 0, 1, SETTINGS, 500)
    seeds = int(re.search(r"about (\d+) seeds would", advice)[1])
    error = 0.02 * (2 / seeds) ** 0.5
    assert 0.79 < stats.nct.sf(stats.t.isf(0.025, seeds - 1), seeds - 1, 0.02 / error) < 0.84


def test_the_patients_that_would_settle_it_by_hand():
    """(1.96 + 0.84) standard errors of 0.02 must shrink to 0.028, which takes four times the 500 patients."""
    difference = Difference(0.028, 3, noise(0), 0.02, 10_000)
    assert "about 2,100 held-out patients would" in what_would_settle(0.028, difference, 0.02, 1, SETTINGS, 500)
    assert "at least 2,100 held-out patients" in what_would_settle(0.028, None, 0.02, 1, SETTINGS, 500)
    both = what_would_settle(0.028, replace(difference, noise=noise(0.02**2)), 0.02, 1, SETTINGS, 500)
    assert re.search(r"about \d+ seeds with [\d,]+ held-out patients would", both)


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
