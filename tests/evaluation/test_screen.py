"""The screen's features, worked by hand, and what each tokenization is seen to lose."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm, rankdata, spearmanr

from helpers.hospitals import event, hospital, plan, stay
from repbench.config.arms import Arm
from repbench.evaluation.baselines.base import Tokenizing
from repbench.evaluation.probes import probe_outcomes
from repbench.evaluation.screen import CodeSummaries, screen_scores
from repbench.tokens.apply import Window

K = "LAB//50971//mEq/L"
EXACT = Arm().screen(False).exact


def features_of(data, screen, context=4096):
    tokenizing = Tokenizing(data.fit, Window(context))
    summaries = CodeSummaries(screen.spec, 1, tokenizing=tokenizing, within_bins=screen.within_bins)
    return summaries.fit_transform(data.sample_events(screen.spec))


def has_column(features, expected):
    return np.isclose(features, np.array(expected)[:, None], atol=1e-6).all(axis=0).any()


def normal(numbers):
    return norm.ppf((rankdata(numbers) - 0.5) / len(numbers))


def test_the_features_are_the_ranks_of_each_codes_early_count_and_last_lowest_and_highest_value(tmp_path):
    values = [[5, 1, 3], [4, 9], [2, 2, 2, 6, None], []]
    stays = (
        stay(n, *(event(hour, K, value) for hour, value in enumerate(each, 1)), event(25, K, 100 * n))
        for n, each in enumerate(values, 1)
    )
    features = features_of(hospital(tmp_path, *stays), EXACT)
    assert has_column(features, normal([3, 2, 5, 0]))
    for summary in ([3, 9, 6], [1, 4, 2], [5, 9, 6]):
        assert has_column(features, [*normal(summary), 0])


@pytest.fixture(scope="module")
def persistent(tmp_path_factory):
    """Each patient's early potassium is also their late one. Ten drugs follow it."""
    values = np.random.default_rng(0).uniform(3, 6, 300)
    drugs = [event(2 + n, "MEDICATION//A") for n in range(10)]
    stays = (stay(n, event(1, K, value), *drugs, event(30, K, value)) for n, value in enumerate(values, 1))
    splits = {n: "tuning" if n < 50 else "held_out" for n in range(1, 150)}
    return hospital(tmp_path_factory.mktemp("persistent"), *stays, splits=splits)


def screened(data, screen, **window):
    samples, tasks = data.samples, {"peak_potassium": "regression", "mortality": "binary"}
    hidden = pl.DataFrame({"sample_id": samples["sample_id"], "state": features_of(data, screen, **window)})
    probed = probe_outcomes(hidden, samples, data.labelled().labels, tasks, plan().settings.probes)
    return probed.predictions, screen_scores(probed.predictions, probed.probes, tasks)


@pytest.mark.parametrize(
    ("screen", "expected"),
    [
        (EXACT, 1),
        (Arm(encoder="direction").screen(False), 1),
        (Arm(encoder="xval").screen(False), 1),
        # Ranks that are tied in k equal groups correlate with the untied ones by sqrt(1 - 1 / k^2).
        (Arm(bins=2).screen(False), 0.866),
        (Arm(bins=3, fused=True).screen(True), 0.943),
        (Arm(encoder="blind").screen(False), 0),
    ],
)
def test_a_tokenization_scores_what_its_bins_allow(persistent, screen, expected):
    assert screened(persistent, screen)[1]["value"][0] == pytest.approx(expected, abs=0.015)


def test_soft_bins_keep_more_than_plain_ones(persistent):
    plain, soft = (screened(persistent, Arm(bins=4, encoder=name).screen(False))[1] for name in ("discrete", "soft"))
    assert soft["value"][0] > plain["value"][0] + 0.005


def test_events_that_miss_the_context_are_lost_to_an_arm_and_not_to_the_exact_values(persistent):
    assert screened(persistent, Arm().screen(False), context=16)[1]["value"][0] == 0
    assert screened(persistent, EXACT, context=16)[1]["value"][0] == pytest.approx(1, abs=0.01)


def test_a_score_is_scipys_and_a_missing_one_says_why(persistent):
    predictions, scores = screened(persistent, Arm().screen(False))
    assert scores["value"][0] == pytest.approx(spearmanr(predictions["label"], predictions["prediction"]).statistic)
    assert scores.select("outcome", "value", "note").row(1) == (
        "mortality",
        None,
        "no sample is eligible",
    )
