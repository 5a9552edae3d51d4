"""The backbone against stock transformers, and its positions."""

import numpy as np
import pytest
import torch
from transformers import LlamaForCausalLM, Qwen3ForCausalLM
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from helpers.models import CPU, NAN, NUMERIC, WINDOWS, batch_of, layout_for, small_model, timeline
from repbench.config.components import BACKBONES, ENCODERS
from repbench.model.backbones import rms_norm
from repbench.model.batching import Batch

STOCK = {"llama": LlamaForCausalLM, "qwen3": Qwen3ForCausalLM}


def stock_twin(model):
    config = model.backbone.config(model.architecture, model.layout.vocab_size)
    config._attn_implementation = "eager"
    stock = STOCK[model.architecture.backbone](config)
    stock.load_state_dict(model.backbone.stock.state_dict())
    return stock


@pytest.mark.parametrize("time", ["rope", "order"])
@pytest.mark.parametrize("backbone", BACKBONES)
def test_states_loss_and_gradients_equal_stock_transformers_with_an_explicit_mask(time, backbone):
    model = small_model(backbone=backbone)
    stock = stock_twin(model)
    batch = Batch.from_sequences(WINDOWS, time, CPU)
    tokens = torch.tensor(np.concatenate([window.tokens for window in WINDOWS])).long()
    positions = np.concatenate([w.minutes if time == "rope" else np.arange(w.length) for w in WINDOWS])
    allowed = torch.block_diag(*(torch.ones(window.length, window.length).tril() for window in WINDOWS))
    labels = tokens.index_fill(0, torch.tensor([0, 9, 10]), -100)
    expected = stock(
        tokens[None],
        attention_mask=allowed.log()[None, None],
        position_ids=torch.tensor(positions)[None],
        labels=labels[None],
        output_hidden_states=True,
        use_cache=False,
    )
    torch.testing.assert_close(model.hidden_states(batch), expected.hidden_states[-1][0], atol=1e-4, rtol=1e-4)
    loss = model(batch)[0] / model.target_counts(batch)[0]
    torch.testing.assert_close(loss, expected.loss)
    loss.backward()
    expected.loss.backward()
    for ours, theirs in zip(model.backbone.stock.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_windows_in_one_batch_cannot_see_each_other(encoder):
    model = small_model(layout_for(encoder), encoder=encoder)
    together = model.hidden_states(Batch.from_sequences(WINDOWS, "rope", CPU))
    alone = torch.cat([model.hidden_states(Batch.from_sequences([window], "rope", CPU)) for window in WINDOWS])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)


def test_the_last_token_sees_the_first_across_tied_and_gapped_minutes():
    model, minutes = small_model(), [0, 0, 30, 30, 900]
    one, other, later = (
        model.hidden_states(Batch.from_sequences([timeline(times, tokens=[first, 10, 11, 12, 13])], "rope", CPU))[-1]
        for first, times in ((14, minutes), (15, minutes), (14, [*minutes[:-1], 901]))
    )
    assert (one - other).abs().max() > 0.01
    assert (one - later).abs().max() > 0.01


def test_positions_in_hours_are_minutes_over_sixty():
    sequence, hours = ([6, 7, 8, 9], [NAN] * 4), [0, 1, 1, 24]
    by_minute, by_hour = small_model(NUMERIC), small_model(NUMERIC, minutes_per_position=60)
    expected = by_minute.hidden_states(batch_of(sequence, minutes=hours))
    in_minutes = batch_of(sequence, minutes=[60 * hour for hour in hours])
    assert torch.equal(by_hour.hidden_states(in_minutes), expected)
    assert not torch.equal(by_minute.hidden_states(in_minutes), expected)


@pytest.mark.parametrize("size", [0, 1e-4, 1, 1e4])
def test_the_norm_and_its_gradients_equal_those_of_stock_transformers(size):
    torch.manual_seed(0)
    norm, hidden, gradient = LlamaRMSNorm(16, eps=1e-5), size * torch.randn(7, 16), torch.randn(7, 16)
    torch.nn.init.normal_(norm.weight)
    inputs = (hidden.requires_grad_(), norm.weight)
    ours, stock = ((out, *torch.autograd.grad(out, inputs, gradient)) for out in (rms_norm(norm, hidden), norm(hidden)))
    for found, expected in zip(ours, stock, strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())
