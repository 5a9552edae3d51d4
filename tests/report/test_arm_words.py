"""Words tell apart all arms that a config tells apart."""

import pytest

from helpers.hospitals import plan
from repbench.config.arms import Arm
from repbench.report.arm_words import describe_arms

OWN, TIMESTAMPS = {"encoder": "mine:Encoder", "reads": "bins"}, {"encoder": "direction", "positions": "timestamps"}
# For each key of an arm: what it needs, and a value that is not its default.
CHANGES = {
    "bins": ({}, 20),
    "anchoring": ({}, (3, 4, 3)),
    "binning": ({}, "mine:rule"),
    "fused": ({}, True),
    "encoder": ({}, "soft"),
    "reads": (OWN, "z_scores"),
    "time": ({}, "rope"),
    "minutes_per_position": ({"time": "rope"}, 10),
    "positions": ({"fused": True}, "timestamps"),
    "carry": (TIMESTAMPS, "last"),
    "code_map": ({}, "mapped"),
    "text_results": ({}, False),
    "code_embeddings": ({}, "descriptions"),
    "cohort": ({}, "icu"),
    "history": ({}, "patient"),
    "families": ({}, ("lab",)),
    "objective": ({}, "both"),
    "backbone": ({}, "qwen3"),
    "recipe": ({}, "packed"),
    "budget": ({}, {"tokens": 1e6}),
    "learning_rate": ({}, 0.1),
    "model": ({}, {"layers": 3}),
    "as_large_as": ({}, "other"),
}


@pytest.mark.parametrize("key", Arm.model_fields)
def test_every_key_of_an_arm_shows_in_its_words(key):
    base, value = CHANGES[key]
    words = describe_arms({"arm_1": Arm(**base), "arm_2": Arm(**{**base, key: value})})
    assert words["arm_1"] != words["arm_2"]
    assert "arm_" not in "".join(words.values())


def test_only_equal_arms_need_their_names():
    settings = plan().settings
    assert {"exp1", "exp2", "exp3", "frontier"} <= set(settings.experiment_definitions)
    for experiment in settings.experiment_definitions.values():
        words = describe_arms({name: settings.arms[name] for name in experiment.arms})
        assert list(words) == list(experiment.arms)
        assert not [text for name, text in words.items() if f"({name})" in text]
    assert describe_arms({"a": Arm(), "b": Arm()})["b"] == "Values in 10 bins, in a token after their code (b)"
