"""One position for each timestamp, with and without carried values."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers.models import CPU, SCORED, scored_timeline, small_model
from repbench.io.timelines import Timeline
from repbench.model import carry
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.model.measurements import Grid, read_measurements
from repbench.model.network import initial_model

CARRIES = ["nothing", *carry.FEATURES]


def model_with(kind, **axes):
    return small_model(SCORED, encoder="direction", positions="timestamps", time="rope", carry=kind, **axes)


def test_a_timestamp_is_the_sum_of_its_events_and_predicts_those_of_the_next():
    sequence = Timeline(np.int32([2, 5, 6, 5, 7]), np.float32([np.nan, 1, -1, 0.5, np.nan]), np.int32([0, 0, 9, 9, 70]))
    model, given_inputs = model_with("nothing"), []
    model.backbone.register_forward_pre_hook(lambda _, arguments: given_inputs.append(arguments))
    batch = model.batch([sequence, sequence], CPU)
    model.hidden_states(batch)
    codes, directions = model.backbone.stock.get_input_embeddings().weight, model.encoder.directions.weight
    second = codes[6] - directions[6] + codes[5] + directions[5] / 2
    inputs, positions, *_ = given_inputs[0]
    torch.testing.assert_close(inputs, torch.stack(2 * [codes[2] + codes[5] + directions[5], second, codes[7]]))
    assert positions.tolist() == 2 * [0, 9, 70]
    assert batch.targets.tolist() == [2, 3, 4, 7, 8, 9]
    assert batch.rows_before_targets.tolist() == [0, 0, 1, 3, 3, 4]


def by_loop(timeline, now, token):
    events = zip(*timeline.part(0, timeline.length - 2), strict=True)
    past = [(minute, value) for t, value, minute in events if t == token and minute <= now]
    by_minute = {minute: [v for m, v in past if m == minute and not np.isnan(v)] for minute, _ in past}
    middles = {minute: (min(values) + max(values)) / 2 for minute, values in by_minute.items() if values}
    values = [value for _, value in past if not np.isnan(value)] or [0]
    weights = [0.5 ** ((now - minute) / carry.HALF_LIFE_MINUTES) for minute in middles]
    return {
        "seen": bool(past),
        "age": np.log1p((now - past[-1][0]) / 60) / 2 if past else 0,
        "last": [0, *middles.values()][-1],
        "count": np.log1p(len(past)) / 2,
        "lowest": min(values),
        "highest": max(values),
        "recent": np.average(list(middles.values()), weights=weights) if middles else 0,
    }


@given(st.integers(0, 1000))
def test_carried_features_are_those_of_a_plain_loop(seed):
    timeline, names = scored_timeline(seed), carry.FEATURES["summary"]
    measured = read_measurements(timeline, SCORED)
    grid = Grid.from_measurements(timeline.minutes, measured, np.unique(measured.codes))
    tokens = SCORED.first_code_token + grid.codes
    expected = [[[by_loop(timeline, now, token)[name] for name in names] for token in tokens] for now in grid.minutes]
    np.testing.assert_allclose(carry.carried(grid, names), np.float32(expected), atol=1e-4)


@pytest.mark.parametrize("kind", CARRIES)
def test_no_state_depends_on_a_later_timestamp_or_on_another_patient(kind):
    model, whole = model_with(kind), scored_timeline(3)
    states = model.hidden_states(model.batch([scored_timeline(4), whole], CPU))[-len(set(whole.minutes)) :]
    for row, minute in enumerate(np.unique(whole.minutes)):
        known = whole.part(0, np.searchsorted(whole.minutes, minute, side="right"))
        torch.testing.assert_close(model.hidden_states(model.batch([known], CPU))[-1], states[row], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", CARRIES)
def test_a_checkpoint_keeps_the_carried_weights_and_the_heads(tmp_path, kind):
    model, sequence = model_with(kind, objective="both"), scored_timeline(1)
    save_checkpoint(model, tmp_path, "synthetic")
    losses = [each(each.batch([sequence], CPU, [sequence.part(0, 0)])) for each in (model, load_checkpoint(tmp_path))]
    assert torch.equal(*losses)


def test_one_seed_starts_every_objective_from_the_same_states():
    architectures = [model_with("summary", objective=name).architecture for name in ("next_token", "forecast")]
    models = [initial_model(architecture, SCORED, 7) for architecture in architectures]
    assert torch.equal(*(model.hidden_states(model.batch([scored_timeline(1)], CPU)) for model in models))
