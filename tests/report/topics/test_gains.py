"""Gains and gaps, from scores that are worked by hand."""

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import plan
from repbench.config.arms import Arm
from repbench.evaluation.gains import gain_rows
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.scores import OutcomeScores
from repbench.evaluation.tables import build_table
from repbench.io.frames import write_table
from repbench.io.schemas import METRICS
from repbench.report.topics import screen
from repbench.report.topics.gains import causes_of_gain
from repbench.report.view import View

FRONTIER = plan(experiments=["frontier"])
ARMS = {name: FRONTIER.settings.arms[name] for name in FRONTIER.arms}


def test_the_causes_lead_from_the_reference_to_the_arm_one_change_at_a_time():
    assert causes_of_gain(ARMS, "summary_forecast_long", "unfused_next_token") == {
        "from_input": ["summary_next_token", "unfused_next_token"],
        "from_objective": ["summary_forecast", "summary_next_token"],
        "from_budget": ["summary_forecast_long", "summary_forecast"],
    }
    assert list(causes_of_gain(ARMS, "fused_next_token", "unfused_next_token")) == ["from_input"]
    assert causes_of_gain(ARMS, "blind_forecast", "unfused_next_token") == {}


def test_the_objective_can_change_first_and_another_recipe_is_never_put_down_to_the_input():
    arms = {"a": Arm(), "b": Arm(objective="both"), "c": Arm(objective="both", fused=True), "d": Arm(recipe="packed")}
    assert causes_of_gain(arms, "c", "a") == {"from_objective": ["b", "a"], "from_input": ["c", "b"]}
    assert causes_of_gain(arms, "d", "a") == {}
    assert causes_of_gain({"a": Arm(), "b": Arm(learning_rate=0.1)}, "b", "a") == {}


def test_only_outcomes_that_later_events_give_are_rehearsed():
    unrehearsed = [name for name, outcome in FRONTIER.settings.outcomes.items() if not outcome.is_rehearsed]
    assert unrehearsed == ["mortality", "long_stay", "los_hours"]


def test_gains_are_means_within_each_group_of_outcomes_with_enough_cases():
    def outcome(name, too_few=False, **values):
        noise = np.random.default_rng(0).normal(0, 0.001, (len(values), 200))
        by_arm = {arm: Estimate(value, value + each) for (arm, value), each in zip(values.items(), noise, strict=True)}
        by_seed = {arm: value + np.array([-0.001, 0, 0.001]) for arm, value in values.items()}
        return OutcomeScores("auroc", too_few, by_arm, name, by_seed, 500)

    scores = [
        outcome("lab", old=0.5, middle=0.7, new=0.8, raw=0.6, trees=0.9),
        outcome("death", old=0.7, middle=0.8, new=0.8, raw=0.8, trees=0.7),
        outcome("rare", too_few=True, old=0.1, middle=0.1, new=1, raw=0.1, trees=0.1),
    ]
    groups = {"all": ["lab", "death", "rare"], "other": ["death"], "empty": ["rare"]}
    causes = {"old": {}, "middle": {}, "new": {"from_input": ["middle", "old"], "from_objective": ["new", "middle"]}}
    against = {"reference": {"new": "old"}, "untrained": {"new": "raw"}, "trees": {"new": "trees"}}
    resampler = Resampler(np.arange(9), FRONTIER.settings.statistics)
    rows = {(row["arm"], row["group"]): row for row in gain_rows(scores, groups, causes, against, ["trees"], resampler)}
    numbers = ("outcomes", "value", "over_reference", "from_input", "from_objective", "over_untrained", "over_trees")
    assert [rows["new", "all"][name] for name in numbers] == pytest.approx([2, 0.8, 0.2, 0.15, 0.05, 0.1, 0])
    assert [rows["new", "other"][f"over_{kind}_verdict"] for kind in against] == ["better", "equivalent", "better"]
    assert rows["trees", "other"]["value"] == 0.7
    assert {group for _, group in rows} == {"all", "other"}


def test_the_gap_to_the_trees_is_what_the_tokenizer_lost_and_the_rest(tmp_path):
    scores = {"a": [0.5, 0.6], "trees": [0.9, 0.8]}
    metrics = [
        {
            "experiment": "e",
            "arm": arm,
            "seed": seed,
            "outcome": outcome,
            "metric": "auroc",
            "value": value,
            "cases": cases,
        }
        for arm in scores
        for seed, value in enumerate(scores[arm])
        for outcome, cases in (("common", 50), ("rare", 3))
    ]
    screened = [
        {"arm": "a", "outcome": "common", "value": 0.78, "exact_value": 0.8},
        {"arm": "a", "outcome": "rare", "value": 0.1, "exact_value": 1.0},
    ]
    write_table(build_table(METRICS, metrics), tmp_path / "metrics.csv", "test")
    write_table(build_table(screen.COLUMNS, screened), tmp_path / "screen.csv", "test")
    gaps = screen.gap_table(tmp_path / "screen.csv", [tmp_path / "metrics.csv"], View(data_name="test"))["screen_gaps"]
    assert gaps.select(pl.exclude("experiment", "arm")).row(0) == pytest.approx((1, 0.55, 0.78, 0.8, 0.85, 0.02, 0.28))
