"""The forecast's targets against a plain loop, and what its cost and its loss depend on."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from helpers.models import CPU, SCORED, WINDOWED, first_admissions, pretrain, scored_timeline, small_model
from repbench.io.timelines import END, Layout, Timeline
from repbench.model import forecast
from repbench.model.forecast import HORIZON_MINUTES, TARGETS, forecast_targets
from repbench.model.pretrain import examples_of
from repbench.model.schedule import build_epoch, epoch_flops

NOTHING = Timeline.filler(0, 0, 0)


def by_loop(timeline, now, token):
    """The last two tokens are the discharge."""
    events = zip(*timeline.part(0, timeline.length - 2), strict=True)
    coming = [(minute, value) for t, value, minute in events if t == token and now < minute <= now + HORIZON_MINUTES]
    values = [(minute, value) for minute, value in coming if not np.isnan(value)]
    numbers = [value for _, value in values] or [np.nan]
    by_minute = {minute: [value for other, value in values if other == minute] for minute, _ in values}
    middles = [(min(each) + max(each)) / 2 for each in by_minute.values()] or [np.nan]
    targets = {"next": middles[0], "lowest": min(numbers), "highest": max(numbers), "mean": np.mean(middles)}
    if now + HORIZON_MINUTES <= sorted(set(timeline.minutes))[-2]:
        targets |= {"log_count": np.log(len(coming) or np.nan), "measured": bool(coming)}
    return [targets.get(name, np.nan) for name in TARGETS]


@given(st.integers(0, 1000), st.integers(1, 42))
def test_targets_are_those_of_a_plain_loop_wherever_the_window_ends(seed, length):
    whole = scored_timeline(seed)
    ends, codes, targets = forecast_targets(whole.part(0, length), whole.part(length, whole.length), SCORED)
    closing = [
        place for place in range(min(length, whole.length - 1)) if whole.minutes[place + 1] > whole.minutes[place]
    ]
    assert ends.tolist() == closing
    expected = [[by_loop(whole, whole.minutes[end], SCORED.first_code_token + code) for code in codes] for end in ends]
    np.testing.assert_allclose(targets, np.reshape(expected, targets.shape), atol=1e-5)


def test_how_a_stay_ended_is_in_no_target():
    home = scored_timeline(1)
    died = home._replace(tokens=np.int32([*home.tokens[:-2], home.tokens[-2] - 1, END]))
    np.testing.assert_equal(forecast_targets(home, NOTHING, SCORED), forecast_targets(died, NOTHING, SCORED))


def test_no_target_tells_a_short_stay_from_a_long_one_with_the_same_values():
    def targets_at_hour_24(hours):
        tokens, values = np.int32([*[5] * hours, 19, END]), np.float32([*[1] * hours, np.nan, np.nan])
        stay = Timeline(tokens, values, np.int32(60 * np.array([*range(hours), hours, hours])))
        return forecast_targets(stay, NOTHING, SCORED)[2][24]

    short, long = targets_at_hour_24(30), targets_at_hour_24(60)
    assert long[0].tolist() == pytest.approx([1, 1, 1, 1, np.log(24), 1])
    assert np.isfinite(short).sum() == 4
    assert (short == long)[np.isfinite(short)].all()


def test_the_loss_is_the_squared_error_and_cross_entropy_of_each_codes_own_head():
    model, sequences = (
        small_model(SCORED, encoder="direction", objective="forecast"),
        list(map(scored_timeline, (1, 2))),
    )
    squares = entropy = count = 0
    for sequence in sequences:
        hidden = model.hidden_states(model.batch([sequence], CPU))
        ends, codes, targets = forecast_targets(sequence, NOTHING, SCORED)
        for (row, column, kind), target in np.ndenumerate(targets):
            head = model.objective.head.weight[codes[column]].view(len(TARGETS), -1)[kind]
            output = (hidden[ends[row]] @ head + model.objective.bias.weight[codes[column], kind]).item()
            if np.isnan(target):
                continue
            if TARGETS[kind] == "measured":
                entropy += np.logaddexp(0, output) - target * output
            else:
                squares, count = squares + (output - target) ** 2, count + 1
    batch = model.batch(sequences, CPU, [NOTHING] * 2)
    assert model(batch).tolist() == pytest.approx([forecast.VALUE_WEIGHT * squares, entropy], rel=1e-4)
    assert model.target_counts(batch)[0] == count


@pytest.mark.parametrize("sequences", ["packed", "windowed"])
def test_a_recipe_that_cuts_and_joins_admissions_changes_no_target(simulated, sequences):
    timelines = first_admissions(simulated, 3)
    model = small_model(timelines.layout, objective="forecast")

    def measured_values(examples):
        values = torch.cat([model.batch([part], CPU, [rest]).prepared.values[:, :3] for part, rest in examples])
        return values[~values.isnan()].sort().values

    training = replace(WINDOWED, sequences=sequences, architecture=replace(model.architecture, context=37))
    epoch = build_epoch(timelines, "train", training, [0])
    whole = [(timelines[row], NOTHING) for row in timelines.rows_in("train")]
    assert len(epoch) > 2 * len(whole)
    assert torch.equal(measured_values(examples_of(epoch, range(len(epoch)))), measured_values(whole))


def counted_flops(layout, sequence, **axes):
    model = small_model(layout, encoder="direction", objective="forecast", **axes)
    with FlopCounterMode(display=False) as counter:
        model(model.batch([sequence], CPU, [NOTHING]))
    return model, counter.get_total_flops()


def test_the_work_follows_the_events_and_not_the_vocabulary():
    axes = {"positions": "timestamps", "carry": "summary"}
    small, large = (counted_flops(Layout(size, 5, 0, ()), scored_timeline(1), **axes)[1] for size in (1000, 10_000))
    assert large == pytest.approx(small, rel=0.02)


@pytest.mark.parametrize("axes", [{}, {"positions": "timestamps"}, {"positions": "timestamps", "carry": "summary"}])
def test_the_stated_flops_are_those_that_torch_counts(axes):
    class OneSequence(list):
        def sizes(self):
            return np.array([self[0].length]), None

    sequence = scored_timeline(1)
    model, counted = counted_flops(SCORED, sequence, **axes)
    # torch does not count attention on a CPU.
    rows, architecture = len(model.batch([sequence], CPU).positions), model.architecture
    attention = 2 * architecture.layers * architecture.heads * architecture.head_size * rows**2
    assert epoch_flops(architecture, SCORED, OneSequence([sequence]))[0] == pytest.approx(counted + attention, rel=0.03)


def test_a_forecast_learns_and_has_no_token_loss(simulated):
    timelines = simulated.timelines(simulated.fit(values="scores", bins=100))
    architecture = replace(WINDOWED.architecture, encoder="direction", objective="forecast", positions="timestamps")
    trained = pretrain(timelines, replace(WINDOWED, architecture=architecture, accumulation=8), 0.02, 0, CPU)
    losses = [point["loss"] for point in trained.curve]
    assert trained.summary["tuning_loss"] < 0.9 * np.mean(losses[:3])
    assert trained.summary["tuning_token_loss"] is None
