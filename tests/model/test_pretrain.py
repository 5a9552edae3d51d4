"""Pretraining: its seeds, accumulation, learning rate and tuning losses."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from helpers.hospitals import event, hospital, stay
from helpers.models import ARCHITECTURE, BINNED, CPU, PACKED, WINDOWED, first_admissions, pretrain, weights
from repbench.errors import DivergedError, RepbenchError
from repbench.io.timelines import Timelines
from repbench.model.pretrain import Pretraining, PretrainingSpec
from repbench.model.random_timelines import random_timelines
from repbench.training.job import TrainingJob
from repbench.training.search import best_rate


@pytest.fixture(scope="module")
def few(simulated):
    return first_admissions(simulated, 30)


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


def test_a_nan_loss_fails_training_but_only_loses_a_search(few, monkeypatch, tmp_path):
    with pytest.raises(DivergedError, match=r"NaN at step \d+ .* Lower the learning rate"):
        pretrain(few, PACKED, 1e30, 0, CPU)
    monkeypatch.setattr(PretrainingSpec, "timelines", few)
    spec = PretrainingSpec([], asdict(PACKED))
    jobs = (TrainingJob(spec, rate, 0, "code", "test", str(tmp_path), 60, "log") for rate in (1e30, 1e-6, 0.01))
    trials = [job.run_trial([CPU]) for job in jobs]
    losses = {each["learning_rate"]: each["tuning_loss"] for each in trials}
    assert best_rate(losses) == 0.01
    with pytest.raises(RepbenchError, match="all diverged"):
        best_rate({rate: loss for rate, loss in losses.items() if loss is None})


def test_muon_takes_the_hidden_matrices_and_adamw_the_rest():
    training = replace(WINDOWED, architecture=replace(ARCHITECTURE, encoder="soft", tied_embeddings=False))
    task = Pretraining(random_timelines(20, BINNED, shortened_by=200), training, 0.01, 0, CPU)
    names = {id(parameter): name for name, parameter in task.model.named_parameters()}
    adamw, muon = (
        [names[id(parameter)] for group in optimizer.param_groups for parameter in group["params"]]
        for optimizer in task.optimizers
    )
    assert sorted(muon) == sorted(name for name in names.values() if name.endswith("_proj.weight"))
    assert sorted(adamw + muon) == sorted(names.values())
