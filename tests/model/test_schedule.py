"""Budgets in tokens and FLOPs, and arms that are widened to another's size."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import LlamaForCausalLM

from helpers.hospitals import plan
from helpers.models import CPU, first_admissions, pretrain
from repbench.errors import RepbenchError
from repbench.io.timelines import PAD, Layout, write_timelines
from repbench.model.backbones import Llama
from repbench.model.network import count_parameters, initial_model
from repbench.model.pretrain import Pretraining
from repbench.model.schedule import build_epoch, build_schedule, forward_flops
from repbench.model.settings import Architecture, Training
from repbench.model.sizing import mlp_size_for, with_matched_width

TWO_LAYERS = Architecture(16, 32, layers=2, heads=2, head_size=4, context=128)
RECIPES = [Training(TWO_LAYERS, "packed", "adamw", 4, 2, 0), Training(TWO_LAYERS, "windowed", "muon", 1, 2, 0)]


@pytest.fixture(scope="module")
def few(simulated):
    return first_admissions(simulated, 12)


@pytest.mark.parametrize("training", RECIPES)
@pytest.mark.parametrize("context", [5, 128])
def test_an_epoch_knows_the_sizes_of_its_sequences(few, training, context):
    epoch = build_epoch(few, "train", replace(training, architecture=replace(TWO_LAYERS, context=context)), [0])
    sequences = [epoch[index].tokens for index in range(len(epoch))]
    np.testing.assert_equal(epoch.sizes(), [list(map(len, sequences)), [np.sum(tokens != PAD) for tokens in sequences]])


@pytest.mark.parametrize("training", RECIPES)
@pytest.mark.parametrize("epochs", [0.4, 1.5])
def test_a_budget_in_tokens_ends_with_the_step_that_reaches_it(few, training, epochs):
    budget = epochs * build_schedule(few, training, 0).tokens
    curve = pretrain(few, replace(training, tokens=budget), 0.01, 0, CPU).curve
    assert curve[-2]["tokens"] < budget <= curve[-1]["tokens"]
    assert curve[-1]["rate"] == pytest.approx(0.01 / len(curve))


def test_the_flops_of_two_epochs_buy_two_epochs(few):
    two = build_schedule(few, replace(RECIPES[1], epochs=2), 0)
    bought = build_schedule(few, replace(RECIPES[1], flops=two.flops), 0)
    assert (len(bought.steps), bought.tokens) == (len(two.steps), two.tokens)
    with pytest.raises(RepbenchError, match="over 1,000 epochs"):
        build_schedule(few, replace(RECIPES[1], flops=1e20), 0)


def test_flops_are_those_that_torch_counts_less_the_masked_half_of_attention():
    config = Llama.config(TWO_LAYERS, 50)
    config._attn_implementation = "eager"
    with FlopCounterMode(display=False) as counter:
        LlamaForCausalLM(config)(torch.ones(1, 100, dtype=torch.int64))
    masked = 2 * TWO_LAYERS.layers * TWO_LAYERS.heads * TWO_LAYERS.head_size * 100**2
    assert forward_flops(TWO_LAYERS, 50, np.array([100]))[0] == pytest.approx(
        counter.get_total_flops() - masked, rel=1e-3
    )


def test_unfused_deciles_widen_to_table_6s_fused_arm():
    architecture = Architecture(**plan(size="paper").training("deciles_unfused")["architecture"])
    layout = Layout(19_363, 18, 10)
    width = mlp_size_for(98_394_112, architecture, layout)
    # The 11,172 more tokens are worth 465.5 more units in each of 8 layers of 3 matrices.
    assert width == 2048 + 464
    assert count_parameters(replace(architecture, mlp_size=width), layout) == pytest.approx(98_394_112, rel=0.001)
    with pytest.raises(RepbenchError, match="Widen the smaller arm"):
        mlp_size_for(10**6, architecture, layout)


def test_the_wide_arm_of_matched_takes_its_size_from_the_fused_vocabulary(simulated, few, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planned, fused = plan(experiments=["matched"]), simulated.fit(fused=True)
    (path,) = planned.model_inputs("deciles_unfused_wide")
    write_timelines([simulated.tokenized(fused)[0][0]], fused.vocabulary.layout, path, "synthetic")
    wide, narrow, wanted = (
        count_parameters(Training.from_dict(with_matched_width(planned.training(arm), layout)).architecture, layout)
        for arm, layout in (
            ("deciles_unfused_wide", few.layout),
            ("deciles_unfused", few.layout),
            ("deciles_fused", fused.vocabulary.layout),
        )
    )
    assert narrow < 0.9 * wanted
    assert wide == pytest.approx(wanted, rel=0.02)


def test_the_untrained_baseline_has_the_weights_that_training_starts_from(few):
    start = Pretraining(few, RECIPES[0], 0.01, 7, CPU).model.state_dict()
    torch.testing.assert_close(initial_model(TWO_LAYERS, few.layout, 7).state_dict(), start, rtol=0, atol=0)
