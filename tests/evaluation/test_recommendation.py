import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from helpers.hospitals import plan
from helpers.simulations import RESAMPLER, SETTINGS, equal_variances, handmade
from repbench.evaluation.banerjee import Difference
from repbench.evaluation.recommendation import Design, best_on_tuning, judge_experiment, sample_size_advice
from repbench.pipeline.planning.report import EvaluationParams

TASKS = {"death": "binary", "stay": "regression"}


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
    assert EvaluationParams(plan()).candidates_of("exp3") == ["meds", "mapped"]
    assert best_on_tuning({}, pl.DataFrame(), TASKS) == {"candidate": None, "note": "every arm is a control"}


@pytest.mark.parametrize(
    ("baselines", "arm", "note"),
    [
        ({"untrained": [0.59, 0.6, 0.61]}, "a", None),
        (
            {"untrained": [0.75, 0.76, 0.77]},
            None,
            r"not shown to beat an untrained model\. If its lead of \+0.040 holds, about",
        ),
        ({"untrained": [0.8, 0.81, 0.82]}, None, "more seeds or patients would not help"),
        ({"untrained": [0.94, 0.95, 0.96]}, None, "is worse than an untrained model"),
        ({"untrained": [0.6]}, None, "one seed can't .* That takes 3 or more seeds$"),
        ({"trees": [0.5, 0.5, 0.5]}, None, "untrained, which was not run. Add it to baselines"),
    ],
)
def test_only_an_arm_that_is_shown_to_beat_untrained_is_recommended(baselines, arm, note):
    seeds = len(*baselines.values())
    scores = handmade(a=[0.79, 0.8, 0.81][:seeds], b=[0.69, 0.7, 0.71][:seeds], **baselines)
    design = Design(
        "it", ["a", "b"], list(baselines), ["a", "b"], reference="b", fallback="b", pairs=[], families={"death": "all"}
    )
    tables = judge_experiment(design, {"candidate": "a", "candidates": 2}, scores, {"death": "binary"}, RESAMPLER, 100)
    assert tables["verdicts"].filter(outcome="overall")["arm"].to_list() == ["a", *baselines]
    assert set(tables["baselines"].select("arm", "reference", "comparisons").rows()) == {
        ("a", *baselines, 2 if seeds > 1 else None)
    }
    row = tables["recommended"].row(0, named=True)
    assert (row["arm"], row["candidate"]) == (arm, "a")
    assert re.search(note, row["note"]) if note else row["note"] is None


@pytest.mark.parametrize("reference", ["a", "b"])
def test_the_ranking_gives_each_arms_standing_against_the_candidate(reference):
    means = {"a": 0.8, "b": 0.6, "c": 0.799, "d": 0.95, "trees": 0.7}
    scores = handmade(**{name: [mean - 0.005, mean, mean + 0.005] for name, mean in means.items()})
    design = Design("it", list("abcd"), ["trees"], list("abcd"), reference, "b", [["a", "c"]], {"death": "all"})
    tables = judge_experiment(design, {"candidate": "a", "candidates": 4}, scores, {"death": "binary"}, RESAMPLER, 100)
    ranking = tables["ranking"]
    assert ranking.select("arm", "verdict").rows() == [
        ("d", "better"),
        ("a", None),
        ("c", "undetermined"),
        ("trees", "worse"),
        ("b", "worse"),
    ]
    others = ranking.drop_nulls("delta")
    assert others["delta"].to_list() == pytest.approx([0.15, -0.001, -0.1, -0.2])
    assert others["delta"].is_between(others["delta_low"], others["delta_high"]).all(ignore_nulls=False)
    # Only a comparison that was not planned allows for the four arms that could have been chosen.
    widths = dict(others.select("arm", pl.col("delta_high") - pl.col("delta_low")).rows())
    assert (widths["d"] > 1.01 * widths["b"]) == (reference == "b")


def test_the_seeds_that_would_settle_it_do_so_four_times_in_five():
    advice = sample_size_advice(0.02, Difference(0.02, 3, equal_variances(0.02**2), 0, 100), 0, 1, SETTINGS, 500)
    seeds = int(re.search(r"about (\d+) seeds would", advice)[1])
    error = 0.02 * (2 / seeds) ** 0.5
    assert 0.79 < stats.nct.sf(stats.t.isf(0.025, seeds - 1), seeds - 1, 0.02 / error) < 0.84


def test_the_patients_that_would_settle_it_by_hand():
    """(1.96 + 0.84) standard errors of 0.02 must shrink to 0.028, which takes four times the 500 patients."""
    difference = Difference(0.028, 3, equal_variances(0), 0.02, 10_000)
    assert "about 2,100 held-out patients would" in sample_size_advice(0.028, difference, 0.02, 1, SETTINGS, 500)
    assert "at least 2,100 held-out patients" in sample_size_advice(0.028, None, 0.02, 1, SETTINGS, 500)
    both = sample_size_advice(0.028, replace(difference, variances=equal_variances(0.02**2)), 0.02, 1, SETTINGS, 500)
    assert re.search(r"about \d+ seeds with [\d,]+ held-out patients would", both)
