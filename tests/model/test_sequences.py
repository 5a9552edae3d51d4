"""How timelines are cut into packed blocks and into windows."""

import numpy as np
import pytest

from helpers.hospitals import event, hospital, stay
from repbench.io.timelines import CONTINUE, END, PAD, START, Timeline
from repbench.model.sequences import Packed, Windowed


@pytest.fixture(scope="module")
def timelines(simulated):
    return simulated.timelines(simulated.fit())


@pytest.mark.parametrize("context", [5, 64, 4096])
def test_packed_blocks_hold_every_admission_once_with_poisson_pads_between(timelines, context):
    rows = timelines.rows_in("train")
    epoch = Packed(timelines, rows, context, np.random.default_rng(0))
    blocks = [epoch[index] for index in range(len(epoch))]
    assert {block.length for block in blocks[:-1]} == {context}
    tokens = Timeline.join(blocks).tokens
    starts, ends = np.flatnonzero(tokens == START), np.flatnonzero(tokens == END) + 1
    found = [tokens[start:end].tobytes() for start, end in zip(starts, ends, strict=True)]
    expected = [timelines[row].tokens.tobytes() for row in rows]
    assert found != expected
    assert sorted(found) == sorted(expected)
    runs = starts[1:] - ends[:-1]
    assert runs.sum() == (tokens == PAD).sum()
    assert (runs.mean(), runs.var()) == pytest.approx((7, 7), abs=1)


@pytest.mark.parametrize(("length", "window_lengths"), [(16, [16]), (17, [2, 16]), (31, [16, 16]), (32, [2, 16, 16])])
def test_windows_by_hand(tmp_path, length, window_lengths):
    data = hospital(tmp_path, stay(1, *(event(minute / 60, f"LAB//{minute}") for minute in range(length - 10))))
    timelines = data.timelines(data.fit(time_tokens=False))
    epoch = Windowed(timelines, np.array([0]), 16, np.random.default_rng(0))
    first, *later = sorted((epoch[index] for index in range(len(epoch))), key=lambda window: window.minutes[0])
    assert sorted(window.length for window in (first, *later)) == window_lengths
    assert all(window.tokens[0] == CONTINUE and window.minutes[0] == window.minutes[1] for window in later)
    np.testing.assert_equal(Timeline.join([first, *(window.part(1, 16) for window in later)]), timelines[0])


def test_a_very_long_admission_gives_128_evenly_spread_windows(tmp_path):
    data = hospital(tmp_path, stay(1, *(event(minute / 60, "LAB//1") for minute in range(5000))))
    timelines = data.timelines(data.fit(time_tokens=False))
    epoch = Windowed(timelines, np.array([0]), 16, np.random.default_rng(0))
    windows = sorted((epoch[index] for index in range(len(epoch))), key=lambda window: window.minutes[0])
    assert (len(windows), windows[0].tokens[0], windows[-1].tokens[-1]) == (128, START, END)
    assert set(np.diff([window.minutes[0] for window in windows[1:]])) == {30, 45}
    assert sum(window.length for window in windows) - 127 + epoch.tokens_left_out == 5010
