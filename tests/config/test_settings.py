"""The shipped config, and the errors that a bad one gets."""

import json

import pytest

from helpers.hospitals import plan
from repbench.config.settings import Settings
from repbench.errors import RepbenchError
from repbench.io import storage


def test_the_defaults_are_28_arms_19_tokenizations_and_29_outcomes_each():
    planned = plan()
    assert [len(planned.arms_of(name)) for name in planned.experiments] == [12, 12, 4]
    assert len({planned.tokenization_of(arm) for arm in planned.arms}) == 19
    for experiment in planned.experiments:
        tasks = list(planned.tasks_of_experiment(experiment).values())
        assert (tasks.count("binary"), tasks.count("regression")) == (16, 13)
    assert planned.tokenization_of("deciles_unfused") == planned.tokenization_of("soft_tt")


def test_a_given_rate_replaces_the_search_and_nothing_else():
    searching, given = plan(size="paper"), plan(size="paper", learning_rate="2e-4")
    assert (searching.fixed_rate("centiles_fused"), searching.fixed_rate("soft_tt")) == (None, 1e-4)
    assert (given.fixed_rate("centiles_fused"), given.fixed_rate("soft_tt")) == (2e-4, 1e-4)
    assert not given.warnings
    assert "learning_rate has no effect" in plan(learning_rate=0.5, experiments="exp2").warnings[0]


def test_the_seeds_are_those_of_the_size_unless_they_are_given():
    assert [plan(size=size).settings.seeds for size in ("tiny", "demo", "paper")] == [(42,), (42,), (42, 43, 44)]
    assert plan(size="paper", seeds="null").settings.seeds == (42, 43, 44)
    assert plan(size="paper", seeds=[7]).settings.seeds == (7,)
    assert plan("paper.yaml").settings.seeds == (42,)


def test_an_experiments_own_seeds_take_the_place_of_the_runs():
    settings = plan(seeds=[7], experiments=["planted", "frontier"]).settings
    assert (settings.seeds_of("planted"), settings.seeds_of("frontier")) == ([42, 43, 44], [7])
    assert (settings.seeds_of_arm("summary_forecast"), settings.seeds_of_arm("fused_forecast")) == (
        [42, 43, 44, 7],
        [7],
    )


def test_a_size_of_the_users_needs_rates_only_for_the_recipes_that_it_runs():
    mine = plan().settings.chosen_size.as_dict() | {"learning_rates": {"packed": [0.01], "windowed": [0.01]}}
    assert plan(size="mine", sizes={"mine": mine}).fixed_rate("soft_tt") == 0.01
    with pytest.raises(RepbenchError, match=r"sizes\.mine\.learning_rates\.batched: the recipe has no learning rate"):
        plan(size="mine", sizes={"mine": mine}, experiments=["frontier"])


def test_a_recorded_config_without_the_keys_for_seeds_and_permutations_still_parses():
    recorded = plan(size="paper", seeds=[42]).settings.as_dict()
    del recorded["statistics"]["extend_permutations"]
    for size in recorded["sizes"].values():
        del size["seeds"]
    assert Settings.parse(recorded, "It").seeds == (42,)


def test_values_arrive_from_the_command_line_as_text():
    settings = plan(
        seeds="7", experiments="exp2", arms={"new": {"fused": "false", "bins": "5", "anchoring": "null"}}
    ).settings
    assert (settings.seeds, settings.experiments) == ((7,), ("exp2",))
    assert settings.arms["new"].tokenization.name == "bins5-unfused-tt"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sead": [1]}, "unknown key 'sead'. Did you mean seeds?"),
        ({"arms": {"mine": {"fuse": True}}}, "arms.mine: unknown key 'fuse'. Did you mean fused?"),
        ({"arms": {"mine": {"fused": True, "encoder": "xval"}}}, "arms.mine: the xval encoder .* can't be fused"),
        ({"arms": {"mine": {"positions": "timestamps"}}}, "would part each value from its code"),
        ({"arms": {"mine": {"carry": "last"}}}, "Set positions: timestamps"),
        ({"arms": {"mine": {"encoder": "piecewise"}}}, "Set fused: true"),
        ({"arms": {"mine": {"encoder": "direction", "bins": 20}}}, "the direction encoder has no bins"),
        ({"arms": {"mine": {"encoder": "blind", "fused": True}}}, "the blind encoder has no bins to fuse"),
        ({"arms": {"summary_forecast": {"recipe": "packed"}}}, "would carry one patient's values into the next"),
        ({"experiment_definitions": {"planted": {"seeds": [1, 1]}}}, "planted.seeds: 1 is listed 2 times"),
        ({"arms": {"mine": {"budget": {"epochs": 2, "tokens": "1e6"}}}}, "a budget has one unit"),
        ({"arms": {"mine": {"minutes_per_position": 60}}}, "has no effect without time: rope"),
        ({"arms": {"mine": {"as_large_as": "deciles_unfused_wide"}}}, "an arm that has a size of its own"),
        ({"arms": {"mine": {"encoder": "my.module:It"}}}, "Give it bins, z_scores or normal_scores"),
        ({"arms": {"mine": {"encoder": "my.module:It", "reads": "bins"}}}, "finds no source for the module my.module"),
        ({"arms": {"trees_exp1": {}}}, "is the name of a baseline or of its folder"),
        ({"outcomes": {"overall": {"kind": "death"}}}, "our name for their mean"),
        ({"experiment_definitions": {"exp3": {"pairs": [["meds", "maped"]]}}}, "exp3.pairs: .* Did you mean mapped?"),
        ({"arms": {"mine": {"encoder": "xval", "bins": 20}}}, "arms.mine: the xval encoder has no bins"),
        ({"arms": {"mine": {"anchoring": [5, 10, 5]}}}, "arms.mine: anchoring .* makes 20 bins, not 10"),
        ({"arms": {"mine": {"encoder": "xvall"}}}, "arms.mine.encoder: .* Did you mean xval?"),
        ({"arms": {"mine": {"families": ["labs"]}}}, "arms.mine.families: .* Did you mean lab?"),
        ({"arms": {"mine": {"code_map": "maped"}}}, "arms.mine.code_map: .* Did you mean mapped?"),
        ({"arms": {"mine": {"recipe": "quick"}}}, "arms.mine.recipe: 'quick' is not defined"),
        ({"arms": {"mine": {"model": {"head_size": 7}}}}, "arms.mine.model.head_size"),
        ({"arms": {"../up": {}}}, "arms.../up"),
        ({"gpus": 3}, "a step of the recipe windowed has 2 sequences, so 3 GPUs can't share it"),
        ({"size": "huge"}, "size: 'huge' is not defined"),
        ({"seeds": [1, 1]}, "seeds: 1 is listed 2 times"),
        ({"experiments": []}, "experiments"),
        ({"experiments": ["exp4"]}, "experiments: 'exp4' is not defined"),
        ({"observation_hours": 0}, "observation_hours"),
        ({"experiment_definitions": {"exp3": {"reference": "soft_tt"}}}, "exp3.reference: soft_tt is not among"),
        ({"experiment_definitions": {"exp3": {"arms": ["meds", "soft_tt"]}}}, "a paired test needs one cohort"),
        (
            {"experiment_definitions": {"exp1": {"arms": ["deciles_unfused", "soft_tt"]}}},
            "soft_tt would train by another",
        ),
        ({"outcomes": {"mine": {"kind": "max"}}}, "outcomes.mine: an outcome of kind max needs concept"),
        ({"outcomes": {"mine": {"kind": "max", "concept": "sodum"}}}, "outcomes.mine: .* Did you mean sodium?"),
        ({"outcomes": {"mine": {"kind": "threshold", "any_of": ["sodium high"]}}}, "can't read the condition"),
        ({"data": "/no/such/folder"}, "/no/such/folder is not a folder"),
        ({"site": "mimic"}, "site: mimic is neither a file nor a shipped site"),
        ({"site": "clif"}, "site: clif describes a MEDS dataset"),
    ],
)
def test_a_bad_config_is_refused_by_name(overrides, message):
    with pytest.raises(RepbenchError, match=message):
        plan(**overrides)


def test_a_folder_of_neither_kind_is_refused(tmp_path):
    with pytest.raises(RepbenchError, match="neither raw MIMIC-IV"):
        plan(data=str(tmp_path))


def test_the_simulators_meds_stays_synthetic_when_given_as_a_folder(simulated_meds):
    planned = plan(data=str(simulated_meds))
    assert (planned.source.kind, planned.data_name, len(planned.arms)) == ("meds", "synthetic", len(plan().arms))


def test_a_file_from_a_newer_release_is_refused(tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps({"format": "tokenizer", "format_version": 99}))
    with pytest.raises(RepbenchError, match="Upgrade repbench"):
        storage.read_json(path, "tokenizer")
