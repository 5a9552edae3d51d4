"""The GPU's kernels, precision and compiled code against the CPU path. These need only what `model/` needs."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers.models import pretrain, relative_error
from repbench.config.components import ENCODERS
from repbench.io.timelines import Layout
from repbench.model import attention
from repbench.model.batching import Batch
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.model.extract import hidden_states
from repbench.model.generation import Futures, sample
from repbench.model.gpu_check import check_device
from repbench.model.network import initial_model
from repbench.model.pretrain import Pretraining
from repbench.model.random_timelines import DEMO_EARLY_LENGTHS, random_timelines
from repbench.model.settings import Architecture, Training
from repbench.model.token_loss import LOGITS_PER_CHUNK, summed_cross_entropy
from repbench.training import compilation
from repbench.training.device import autocast, claim_devices
from repbench.training.optimizers import Muon
from repbench.training.resume import Saver, StoppedError
from repbench.training.torch_build import diagnose, this_machine
from repbench.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
SMALL = Architecture(128, 256, layers=2, heads=2, head_size=64, context=256, time="rope")
LAYOUT = Layout(301, first_value_token=6, value_tokens=4)
RECIPES = {
    "packed": Training(SMALL, "packed", "adamw", per_batch=4, accumulation=2, weight_decay=0),
    "windowed": Training(SMALL, "windowed", "muon", per_batch=1, accumulation=2, weight_decay=0.01),
}
# bfloat16 keeps two to three digits.
ROUNDING = 0.02


@pytest.fixture(scope="module")
def timelines():
    return random_timelines(60, LAYOUT, shortened_by=20)


@pytest.fixture(scope="module")
def early():
    return random_timelines(60, LAYOUT, shortened_by=20, deciles=DEMO_EARLY_LENGTHS)


@pytest.fixture(params=["eager", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(compilation, "MIN_FLOPS", 0 if request.param == "compiled" else np.inf)
    torch.compiler.reset()
    with compilation.compiled(GPU, 1):
        assert compilation._IS_COMPILING.get() == (request.param == "compiled")


def sharp_model(**changes):
    """At their initial size, attention weights are too flat to show a wrong position or boundary."""
    model = initial_model(replace(SMALL, **changes), LAYOUT, seed=0)
    for layer in model.backbone.stock.model.layers:
        for parameter in layer.self_attn.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
    return model


@pytest.mark.parametrize(
    ("kernel", "lengths"),
    [
        (attention.sdpa_per_sequence, [1, 700, 3, 129]),
        (attention.sdpa_batched, [300] * 3),
        (attention.torch_varlen, [1, 700, 3, 129, 4096]),
        (attention.flash_attn_varlen, [1, 700, 3, 129, 4096]),
    ],
)
def test_a_kernel_and_its_gradients_equal_a_dense_mask_in_float64(kernel, lengths):
    if kernel is attention.flash_attn_varlen:
        pytest.importorskip("flash_attn.flash_attn_interface", exc_type=ImportError)
    torch.manual_seed(0)
    *given, upstream = torch.randn(4, sum(lengths), 2, 64).bfloat16()
    ours, exact = (
        [each.to(*to, copy=True).requires_grad_() for each in given] for to in ((GPU,), (CPU, torch.float64))
    )
    allowed = torch.block_diag(*(torch.ones(length, length) for length in lengths)).tril()
    weights = (torch.einsum("qhd,khd->hqk", *exact[:2]) * 0.2 + allowed.log()).softmax(-1)
    expected = torch.einsum("hqk,khd->qhd", weights, exact[2])
    found = kernel(*ours, attention.Boundaries.from_lengths(lengths, GPU), 0.2)
    found.backward(upstream.to(GPU))
    expected.backward(upstream.double())
    assert relative_error(found, expected) < ROUNDING
    assert max(relative_error(one.grad, other.grad) for one, other in zip(ours, exact, strict=True)) < ROUNDING


def test_a_fast_kernel_is_chosen():
    assert attention.kernel_for(GPU, torch.bfloat16, 64) is not attention.sdpa_per_sequence


def test_the_chunked_loss_and_its_gradients_equal_torchs(either_way, monkeypatch):
    monkeypatch.setitem(LOGITS_PER_CHUNK, "cuda", 1 << 19)
    torch.manual_seed(0)
    hidden, head = torch.randn(250, 64, requires_grad=True), (torch.randn(5003, 64) / 8).requires_grad_()
    targets, weights = torch.randint(5000, 5003, (250, 2)), torch.randn(250, 2).softmax(1)
    dense = torch.zeros(250, 5003).scatter_add(1, targets, weights)
    expected = torch.nn.functional.cross_entropy(hidden @ head.T, dense, reduction="sum")
    with compilation.compiled(GPU, 1), autocast(GPU):
        found = summed_cross_entropy(*(each.to(GPU) for each in (hidden, head, targets, weights)))
    assert relative_error(found, expected) < 2e-4
    gradients = (torch.autograd.grad(loss, (hidden, head)) for loss in (found, expected))
    assert max(map(relative_error, *gradients)) < ROUNDING


@pytest.mark.parametrize("axes", [*({"encoder": name} for name in ENCODERS), {"backbone": "qwen3"}], ids=str)
def test_losses_and_gradients_equal_the_cpus(early, axes):
    found = {}
    for device in (CPU, GPU):
        model = sharp_model(**axes).to(device)
        with autocast(device):
            losses = model(Batch.from_sequences([early[row] for row in range(20)], "rope", device))
        found[device] = [losses, *torch.autograd.grad(losses.sum(), list(model.parameters()))]
    assert max(map(relative_error, found[GPU], found[CPU])) < 2 * ROUNDING


@pytest.mark.parametrize("axes", [{}, {"positions": "timestamps", "carry": "summary"}])
def test_a_forecasts_losses_and_gradients_equal_the_cpus(early, axes):
    found, sequences = {}, [early[row] for row in range(20)]
    for device in (CPU, GPU):
        model = sharp_model(objective="both", **axes).to(device)
        with autocast(device):
            losses = model(model.batch(sequences, device, [sequence.part(0, 0) for sequence in sequences]))
        found[device] = [losses, *torch.autograd.grad(losses.sum(), list(model.parameters()))]
    assert max(map(relative_error, found[GPU], found[CPU])) < 2 * ROUNDING


@pytest.mark.parametrize("pooling", ["last", "mean"])
def test_hidden_states_equal_the_cpus(early, either_way, pooling):
    found, expected = (
        hidden_states(sharp_model(), early, device, pooling)["state"].to_pylist() for device in (GPU, CPU)
    )
    assert max(map(relative_error, found, expected)) < 2 * ROUNDING


@pytest.mark.parametrize("backbone", ["llama", "qwen3"])
def test_futures_have_the_cpus_probabilities_also_past_the_context(early, backbone):
    pasts, generator, steps = [early[row] for row in range(6)], torch.Generator().manual_seed(0), SMALL.context + 20
    found, expected = (
        Futures(sharp_model(time="tokens", backbone=backbone).to(device), pasts, 3, steps) for device in (GPU, CPU)
    )
    for step in range(steps):
        assert relative_error(found.probabilities, expected.probabilities) < 1e-3
        tokens, goes_on = sample(expected.probabilities, generator), expected.rows >= step // 20
        found.advance(tokens.to(GPU), goes_on.to(GPU))
        expected.advance(tokens, goes_on)
    assert found.rows.tolist() == expected.rows.tolist() != list(range(18))


def test_muon_steps_equal_the_cpus():
    moved = []
    for device in (GPU, CPU):
        torch.manual_seed(0)
        parameters = [torch.zeros(shape, device=device, requires_grad=True) for shape in [(64, 256), (256, 64)] * 2]
        optimizer = Muon(parameters, lr=0.1, weight_decay=0.5)
        for _ in range(3):
            for parameter in parameters:
                parameter.grad = torch.randn(parameter.shape).to(device)
            optimizer.step()
        moved.append(parameters)
    assert max(map(relative_error, *moved)) < 2 * ROUNDING


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_training_follows_the_cpus_and_its_checkpoint_opens_there(timelines, either_way, recipe, tmp_path):
    found = pretrain(timelines, RECIPES[recipe], 1e-3, 0, GPU)
    expected = pretrain(timelines, RECIPES[recipe], 1e-3, 0, CPU)
    losses = [[point["loss"] for point in trained.curve] for trained in (found, expected)]
    assert losses[0][-1] < 0.9 * losses[0][0]
    np.testing.assert_allclose(*losses, rtol=0.005)
    assert found.summary == pytest.approx(expected.summary, rel=0.002)
    save_checkpoint(found.model, tmp_path / "checkpoint", "synthetic")
    opened = load_checkpoint(tmp_path / "checkpoint").parameters()
    assert all(torch.equal(a, b.cpu()) for a, b in zip(opened, found.model.parameters(), strict=True))


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_stopped_training_goes_on_where_it_was(timelines, recipe, tmp_path):
    unbroken, stopped, resumed = (Pretraining(timelines, RECIPES[recipe], 1e-3, 0, GPU) for _ in range(3))
    savers = [Saver(tmp_path, "same", 60, "synthetic") for _ in range(2)]
    savers[0].must_stop = True
    Trainer(unbroken).train()
    with pytest.raises(StoppedError, match="after step 1 of"):
        Trainer(stopped).train(savers[0])
    Trainer(resumed).train(savers[1])
    assert resumed.curve[0] == stopped.curve[0]
    assert max(map(relative_error, resumed.model.parameters(), unbroken.model.parameters())) < 0.002


def test_without_a_compiler_a_training_warns_and_goes_on(timelines, monkeypatch, caplog):
    def broken(function):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(compilation, "MIN_FLOPS", 0)
    monkeypatch.setattr(compilation, "_can_compile", compilation._can_compile.__wrapped__)
    monkeypatch.setattr(compilation, "_compiled", broken)
    with caplog.at_level(logging.WARNING):
        assert pretrain(timelines, RECIPES["packed"], 1e-3, 0, GPU).summary["tuning_loss"] < np.log(LAYOUT.vocab_size)
    assert "torch.compile fails here" in caplog.text


def test_the_check_finds_no_fault_and_times_muon(either_way):
    machine, found = this_machine(), check_device(RECIPES, GPU)
    assert (diagnose(machine), found["card"]) == (None, machine.card)
    assert 0 == found["recipes"]["packed"]["muon_share"] < found["recipes"]["windowed"]["muon_share"] < 1


def test_a_job_takes_the_gpu(tmp_path):
    with claim_devices(1, True, torch.get_num_threads(), tmp_path) as chosen:
        assert chosen == [GPU]
