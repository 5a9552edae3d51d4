from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from helpers.hospitals import event, hospital, stay
from repbench.errors import DivergedError, RepbenchError
from repbench.io.timelines import CONTINUE, END, PAD, START, Timeline, Timelines
from repbench.model.batching import Batch
from repbench.model.extract import hidden_states
from repbench.model.network import EventModel
from repbench.model.pretrain import pretrain, trial
from repbench.model.sequences import Packed, Windowed
from repbench.model.settings import Architecture, Training
from repbench.training import optimizers
from repbench.training.search import best_rate, extended

CPU = torch.device("cpu")
ARCHITECTURE = Architecture(16, 32, layers=1, heads=2, head_size=8, context=128)
PACKED = Training(ARCHITECTURE, "packed", "adamw", per_batch=4, accumulation=2, weight_decay=0)
WINDOWED = Training(ARCHITECTURE, "windowed", "muon", per_batch=1, accumulation=2, weight_decay=0.01)


@pytest.fixture(scope="module")
def timelines(simulated):
    return simulated.timelines(simulated.fit())


@pytest.fixture(scope="module")
def few(simulated):
    tokenizer = simulated.fit()
    return Timelines([table.slice(0, 30) for table, _ in simulated.tokenized(tokenizer)], tokenizer.vocabulary.layout)


def weights(trained):
    return torch.cat([parameter.detach().flatten() for parameter in trained.model.parameters()])


@pytest.mark.parametrize("context", [5, 64, 4096])
def test_packed_blocks_hold_every_admission_once_with_poisson_pads_between(timelines, context):
    rows = timelines.rows_in("train")
    epoch = Packed(timelines, rows, context, np.random.default_rng(0))
    blocks = [epoch[index] for index in range(len(epoch))]
    assert {block.length for block in blocks[:-1]} == {context}
    tokens = Timeline.join(blocks).tokens
    starts, ends = np.flatnonzero(tokens == START), np.flatnonzero(tokens == END) + 1
    found = [tokens[start:end].tobytes() for start, end in zip(starts, ends, strict=True)]
    expected = [timelines.full(row).tokens.tobytes() for row in rows]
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
    np.testing.assert_equal(Timeline.join([first, *(window.part(1, 16) for window in later)]), timelines.full(0))


def test_a_very_long_admission_gives_128_evenly_spread_windows(tmp_path):
    data = hospital(tmp_path, stay(1, *(event(minute / 60, "LAB//1") for minute in range(5000))))
    timelines = data.timelines(data.fit(time_tokens=False))
    epoch = Windowed(timelines, np.array([0]), 16, np.random.default_rng(0))
    windows = sorted((epoch[index] for index in range(len(epoch))), key=lambda window: window.minutes[0])
    assert (len(windows), windows[0].tokens[0], windows[-1].tokens[-1]) == (128, START, END)
    assert set(np.diff([window.minutes[0] for window in windows[1:]])) == {30, 45}
    assert sum(window.length for window in windows) - 127 + epoch.tokens_left_out == 5010


def test_muon_follows_torchs():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(12, 8), (8, 12), (12, 8)]]
    ours, theirs = ([torch.nn.Parameter(matrix.clone()) for matrix in start] for _ in range(2))
    steppers = optimizers.Muon(ours, 0.1, 0.5), torch.optim.Muon(theirs, lr=0.1, weight_decay=0.5, momentum=0.95)
    for _ in range(4):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for stepper in steppers:
            stepper.step()
    # torch iterates in bfloat16, which is good to about 1% of an update.
    for mine, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(mine, other, atol=0.01, rtol=0)


def test_muon_takes_the_hidden_matrices_and_adamw_the_rest(timelines):
    model = EventModel(replace(ARCHITECTURE, encoder="soft", tied_embeddings=False), timelines.layout)
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    adamw, muon = (
        [names[id(parameter)] for group in optimizer.param_groups for parameter in group["params"]]
        for optimizer in optimizers.build_optimizers(model, WINDOWED, 0.01)
    )
    assert sorted(muon) == sorted(name for name in names.values() if name.endswith("_proj.weight"))
    assert sorted(adamw + muon) == sorted(names.values())


@pytest.mark.parametrize("training", [PACKED, WINDOWED])
def test_the_same_seed_gives_the_same_model(few, training):
    first, again, other = (pretrain(few, training, 0.01, seed, CPU) for seed in (1, 1, 2))
    assert torch.equal(weights(first), weights(again))
    assert (first.summary, first.curve) == (again.summary, again.curve)
    assert not torch.equal(weights(first), weights(other))
    assert first.summary["train_tokens"] >= few.lengths[few.rows_in("train")].sum()


def test_accumulation_equals_one_large_batch(few):
    small, large = (replace(PACKED, per_batch=size, accumulation=8 // size) for size in (1, 8))
    losses = [[point["loss"] for point in pretrain(few, each, 0.01, 0, CPU).curve] for each in (small, large)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_the_rate_decays_linearly_over_all_epochs(few):
    trained = pretrain(few, replace(PACKED, epochs=2), 0.01, 0, CPU)
    steps = trained.summary["steps"]
    assert [point["rate"] for point in trained.curve] == pytest.approx(np.linspace(0.01, 0, steps + 1)[:-1])
    assert trained.summary["train_tokens"] == 2 * few.lengths[few.rows_in("train")].sum()


def test_the_held_out_split_does_not_reach_training(simulated, few):
    tables = [table.slice(0, 30) for table, _ in simulated.tokenized(simulated.fit())]
    without = Timelines([table.filter(np.array(table["split"]) != "held_out") for table in tables], few.layout)
    assert len(without) < len(few)
    assert torch.equal(*(weights(pretrain(each, PACKED, 0.01, 0, CPU)) for each in (few, without)))


def test_the_unigram_loss_by_hand(tmp_path):
    data = hospital(tmp_path, stay(1, event(0, "LAB//1"), event(0, "LAB//1")), stay(2), splits={2: "tuning"})
    timelines = data.timelines(data.fit(time_tokens=False))
    # Training has 12 tokens and the vocabulary 24. Each of the 9 tuning targets was seen once, and 1 is added to all.
    assert pretrain(timelines, WINDOWED, 0.01, 0, CPU).summary["unigram_loss"] == pytest.approx(-np.log(2 / 36))


def test_a_nan_loss_fails_training_but_only_loses_a_search(few):
    with pytest.raises(DivergedError, match=r"NaN at step \d+ .* Lower the learning rate"):
        pretrain(few, PACKED, 1e30, 0, CPU)
    trials = [trial(few, rate, partial(pretrain, few, PACKED, rate, 0, CPU)) for rate in (1e30, 1e-6, 0.01)]
    losses = {each["learning_rate"]: each["tuning_loss"] for each in trials}
    assert best_rate(losses) == 0.01
    with pytest.raises(RepbenchError, match="all diverged"):
        best_rate({rate: loss for rate, loss in losses.items() if loss is None})


def test_the_state_is_that_of_the_last_early_token(few):
    model = EventModel(replace(ARCHITECTURE, minute_positions=True), few.layout)
    hidden = hidden_states(model, few, CPU)
    assert hidden["admission_id"].to_pylist() == few.admission_ids.tolist()
    for row, state in enumerate(hidden["state"].to_pylist()):
        whole = model.hidden_states(Batch.of([few.full(row)], True, CPU))
        torch.testing.assert_close(torch.tensor(state), whole[few.early_lengths[row] - 1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("ideal", "most_steps", "further", "chosen"),
    [(0.01, 2, [], 0.01), (0.1, 2, [1], 0.1), (1e-4, 5, [1e-4, 1e-5], 1e-4), (1e3, 2, [1, 10], 10), (1, 0, [], 0.1)],
)
def test_a_search_goes_on_past_the_edge_of_its_grid(ideal, most_steps, further, chosen):
    def loss(rate):
        return np.log(rate / ideal) ** 2

    losses = extended({rate: loss(rate) for rate in (0.001, 0.01, 0.1)}, most_steps, loss)
    assert (list(losses)[3:], best_rate(losses)) == (further, chosen)
