"""Means along an axis, against hand-worked cases and scikit-learn."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import t
from sklearn.metrics import roc_auc_score

from helpers.report import predicted, report_plan, resampler
from repbench.config.arms import Arm
from repbench.evaluation.resampling import Estimate, draw_resamples
from repbench.evaluation.scores import OutcomeScores, outcome_scores
from repbench.report.contrasts import contrasts
from repbench.report.topics.axes import axis_means

PAIR = {"plain": Arm(), "fused": Arm(fused=True)}


def means(predictions, include_few_cases=False, seeds=1):
    frame = predictions["plain"]
    tasks, bootstrap = dict.fromkeys(frame["outcome"], "binary"), resampler(frame["subject_id"].n_unique())
    scores = list(
        outcome_scores({arm: [each] * seeds for arm, each in predictions.items()}, tasks, bootstrap, "subject_id", 11)
    )
    return axis_means(scores, PAIR, "plain", bootstrap, include_few_cases, ["binary"]).filter(axis="fused")


def test_each_axis_compares_arms_that_are_alike_on_the_others():
    found = {each.axis: each.levels for each in contrasts(report_plan().scope("exp1").arms)}
    assert found["bins"]["20 bins"] == ["ventiles_unfused", "ventiles_fused"]
    assert found["anchoring"]["population"] == [f"{n}tiles_{f}" for n in ("ven", "tren") for f in ("unfused", "fused")]
    assert {axis: list(map(len, levels.values())) for axis, levels in found.items()} == {
        "bins": [2, 2, 2, 2],
        "anchoring": [4, 4],
        "fused": [6, 6],
    }
    assert not list(contrasts({"a": Arm(), "b": Arm(bins=20, fused=True)}))
    shipped = [each for name in ("exp1", "exp2", "exp3") for each in contrasts(report_plan().scope(name).arms)]
    assert {each.axis for each in shipped} == {"bins", "anchoring", "fused", "encoder", "time", "code_map"}
    assert not any(each.left_out for each in shipped)
    anchored = {"a": Arm(bins=20), "b": Arm(bins=20, anchoring=(5, 10, 5)), "c": Arm(bins=20, anchoring=(8, 4, 8))}
    assert [each.left_out for each in contrasts(anchored)] == [["c"]]
    published = {each.axis: each.also_differs for each in contrasts(report_plan("paper.yaml").scope("exp2").arms)}
    assert published == {"encoder": ["model"], "time": []}


def test_the_interval_of_a_mean_is_that_of_a_bootstrap_by_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.random((3, 80)) < 0.4
    scores = {arm: labels * gain + rng.normal(size=labels.shape) for arm, gain in (("plain", 0.3), ("fused", 1.5))}
    table = means({arm: predicted(**{f"o{i}": (labels[i], each[i]) for i in range(3)}) for arm, each in scores.items()})
    plain, fused = (
        np.array(
            [
                roc_auc_score(labels.T, each.T, sample_weight=weights)
                for weights in draw_resamples(80, resampler(80).settings)[0]
            ]
        )
        for each in scores.values()
    )
    row = table.row(1, named=True)
    assert [row["value"], row["ci_low"], row["ci_high"]] == pytest.approx(
        [fused[0], *np.percentile(fused[1:], [2.5, 97.5])]
    )
    assert [row["delta_low"], row["delta_high"]] == pytest.approx(np.percentile((fused - plain)[1:], [2.5, 97.5]))
    assert (row["delta_low"] > 0, row["p"], row["verdict"]) == (True, None, "undetermined")


def test_two_copies_of_an_arm_are_called_different_no_more_often_than_the_level():
    rng, labels, p_values = np.random.default_rng(0), np.arange(30) < 12, []
    for _ in range(100):
        # An arm errs alike on both outcomes, which a test that resampled each outcome apart would overrate.
        scores = {arm: labels + rng.normal(size=30) for arm in PAIR}
        p_values.append(
            means({arm: predicted(x=(labels, each), y=(labels, each)) for arm, each in scores.items()}, seeds=2)["p"][1]
        )
    assert 0.1 <= np.mean(np.array(p_values) < 0.2) <= 0.3


def test_a_level_is_judged_as_one_arm_against_the_variance_pooled_over_all():
    arms = {f"{bins}{fused}": Arm(bins=bins, fused=fused) for bins in (10, 20) for fused in (False, True)}
    by_seed = {name: 0.7 + 0.1 * arm.fused + np.array([-0.01, 0, 0.01]) for name, arm in arms.items()}
    by_arm = {name: Estimate(values.mean(), np.full(20, values.mean())) for name, values in by_seed.items()}
    scores = [OutcomeScores("auroc", False, by_arm, "it", by_seed, 100)]
    table = axis_means(scores, arms, "10False", resampler(2), False, ["binary"]).drop_nulls("delta")
    found = table.filter(pl.col("axis") != "arm")
    assert dict(found.select("level", "verdict").rows()) == {"20 bins": "undetermined", "fused": "better"}
    reach = t.isf(0.025 / 2, 6) * 0.01 * (2 / 3) ** 0.5
    assert found.filter(level="fused").select("verdict_low", "ci_low").row(0) == pytest.approx((0.1 - reach, 0.8))


def test_an_outcome_with_few_cases_enters_a_mean_only_on_request_and_never_drops_out_of_a_resample():
    common, rare = np.arange(40) < 20, np.arange(40) < 1
    frame = predicted(right=(common, common), wrong=(rare, ~rare), one_class=(rare & False, common))
    shown = "outcomes", "thin_outcomes", "value", "ci_low", "ci_high"
    assert means(dict.fromkeys(PAIR, frame)).select(shown).row(0) == (1, 0, 1, 1, 1)
    include_few_cases = means(dict.fromkeys(PAIR, frame), include_few_cases=True)
    assert include_few_cases.select(shown).row(0) == (2, 1, 0.5, 0.5, 0.5)
    assert include_few_cases["delta"][1] == 0
