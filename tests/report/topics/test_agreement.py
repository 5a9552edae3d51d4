"""Agreement on the ranking of arms, and the repeats of experiments that it compares."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import kendalltau

from helpers.hospitals import plan
from repbench.config.arms import Arm
from repbench.errors import RepbenchError
from repbench.report.topics.agreement import SCORES, compare_rankings, pair_agreement


def scores(by_seed, outcome="mortality"):
    rows = [
        (arm, seed, outcome, value)
        for seed, values in by_seed.items()
        for arm, value in zip("abc", values, strict=False)
    ]
    return pl.DataFrame(
        rows, dict(zip(SCORES, (pl.String, pl.Int64, pl.String, pl.Float64), strict=True)), orient="row"
    )


def test_agreement_is_kendalls_tau_as_a_share():
    for one, other in np.random.default_rng(0).random((20, 2, 7)):
        assert pair_agreement(one, other) == pytest.approx((1 + kendalltau(one, other).statistic) / 2)


def test_each_seed_is_compared_with_the_other_sides_other_seeds():
    probed = scores({1: [0.1, 0.2, 0.3], 2: [0.2, 0.1, 0.3]})
    found = compare_rankings(probed, scores({1: [0.2, 0.1, 0.3], 2: [0.3, 0.2, 0.1]}))
    # The probe's seed 2 agrees with the other's seed 1 on all pairs, and its seed 1 with the other's seed 2 on none.
    expected = {"agreement": 0.5, "lowest": 0, "highest": 1, "seed_agreement": 2 / 3, "same_best": 0.5}
    assert found == {"arms": 3, "outcomes": 1, **expected}


def test_only_the_arms_and_outcomes_of_both_sides_count():
    probed = pl.concat([scores({1: [0.1, 0.2, 0.3]}), scores({1: [0.9, 0.0, 0.0]}, "imv")])
    other = pl.concat([scores({1: [0.5, 0.6, None]}), scores({1: [0.5, None, None]}, "imv")])
    found = compare_rankings(probed, other)
    assert [found[key] for key in ("arms", "outcomes", "agreement", "seed_agreement")] == [2, 1, 1, None]
    assert "agreement" not in compare_rankings(probed, scores({1: [0.5]}))


def test_a_screen_that_cannot_tell_arms_apart_is_at_chance():
    found = compare_rankings(scores({1: [0.1, 0.2]}), scores({None: [0.5, 0.5]}))
    assert (found["agreement"], found["same_best"]) == (0.5, 0.5)


def test_an_experiment_is_repeated_with_each_backbone_and_size():
    planned = plan(size="small", experiments=["matched"], other_backbones=["qwen3"], other_sizes="tiny")
    assert planned.experiments == ["matched", "matched_qwen3", "matched_tiny"]
    plain, qwen, tiny = (planned.training(f"discrete_tt{end}") for end in ("", "_qwen3", "_tiny"))
    assert qwen == plain | {"architecture": plain["architecture"] | {"backbone": "qwen3"}}
    assert (tiny["architecture"]["hidden_size"], planned.fixed_rate("discrete_tt_tiny")) == (32, 0.01)
    assert planned.settings.arms["deciles_unfused_wide_tiny"].as_large_as == "deciles_fused_tiny"
    assert Arm(**planned.settings.arms["deciles_unfused_wide_tiny"].as_dict()).learning_rate == 0.003
    assert planned.pairs_of("matched_qwen3")[0] == ["deciles_fused_windowed_qwen3", "discrete_tt_qwen3"]


def test_a_repeat_never_replaces_a_users_arm():
    with pytest.raises(RepbenchError, match="need the name meds_qwen3, which is taken"):
        plan(experiments=["exp3"], other_backbones=["qwen3"], arms={"meds_qwen3": {"bins": 3}})


def test_the_same_scores_give_the_same_agreement_to_the_last_digit():
    probed, other = (scores(dict(enumerate(values))) for values in np.random.default_rng(0).random((2, 9, 3)))
    found = [compare_rankings(probed, other) for _ in range(30)]
    assert found == [found[0]] * 30
