"""The network against the paper's Table 6, stock transformers and sums worked by hand."""

import math
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaForCausalLM
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from helpers.hospitals import ROOT, plan
from repbench.config.arms import ENCODER_INPUTS
from repbench.errors import RepbenchError
from repbench.io.timelines import PAD, Layout, Timeline
from repbench.model import attention
from repbench.model.batching import Batch
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.model.encoders import ENCODERS, AffineXVal, Soft, XVal
from repbench.model.network import EventModel, llama_config
from repbench.model.rms_norm import rms_normed
from repbench.model.settings import Architecture, Training
from repbench.model.token_loss import summed_cross_entropy

CPU = torch.device("cpu")
NAN = math.nan
BINNED, NUMERIC = Layout(20, first_value_token=5, value_tokens=4), Layout(20, first_value_token=5, value_tokens=1)

TABLE_6 = {
    "deciles_unfused": (19_363, 86_953_984),
    "deciles_fused": (30_535, 98_394_112),
    "ventiles_unfused": (19_373, 86_964_224),
    "ventiles_fused": (39_811, 107_892_736),
    "ventiles_5_10_5_unfused": (19_373, 86_964_224),
    "ventiles_5_10_5_fused": (38_788, 106_845_184),
    "trentiles_unfused": (19_383, 86_974_464),
    "trentiles_fused": (47_519, 115_785_728),
    "trentiles_10_10_10_unfused": (19_383, 86_974_464),
    "trentiles_10_10_10_fused": (46_201, 114_436_096),
    "centiles_unfused": (19_453, 87_046_144),
    "centiles_fused": (83_927, 153_067_520),
    "discrete_none": (19_351, 86_941_696),
    "discrete_tt": (19_363, 86_953_984),
    "discrete_rope": (19_351, 86_941_696),
    "soft_none": (19_351, 86_951_936),
    "soft_tt": (19_363, 86_964_224),
    "soft_rope": (19_351, 86_951_936),
    "xval_none": (19_342, 86_933_505),
    "xval_tt": (19_355, 86_946_817),
    "xval_rope": (19_342, 86_933_505),
    "xval_affine_none": (19_342, 123_517_953),
    "xval_affine_tt": (19_355, 123_544_577),
    "xval_affine_rope": (19_342, 123_517_953),
    "meds": (13_394, 80_841_728),
    "mapped": (13_074, 80_514_048),
    "randomized": (13_074, 80_514_048),
    "freqmatched": (8_781, 76_118_016),
}
PUBLISHED = plan("paper.yaml")


def parameters(planned, arm, vocab_size):
    architecture = Training.from_plain(planned.training(arm)).architecture
    with torch.device("meta"):
        return EventModel(architecture, Layout(vocab_size, 5, planned.settings.arms[arm].bins)).parameter_count()


@pytest.mark.parametrize("arm", PUBLISHED.arms)
def test_table_6(arm):
    vocab_size, expected = TABLE_6[arm]
    assert parameters(PUBLISHED, arm, vocab_size) == expected


def test_affine_xval_shares_the_other_arms_backbone_by_default():
    assert parameters(plan(size="paper"), "xval_affine_none", 19_342) == TABLE_6["xval_none"][1] + 1024


def small_model(layout=BINNED, **changes):
    torch.manual_seed(0)
    model = EventModel(Architecture(24, 32, layers=2, heads=2, head_size=8, context=64, **changes), layout)
    # At their initial size, attention weights are too flat to show a wrong position.
    for parameter in model.parameters():
        if parameter.ndim == 2:
            torch.nn.init.normal_(parameter, std=0.3)
    return model


def stock_twin(model):
    config = llama_config(model.architecture, model.layout.vocab_size)
    config._attn_implementation = "eager"
    stock = LlamaForCausalLM(config)
    stock.load_state_dict(model.llama.state_dict())
    return stock


def timeline(minutes, seed=0, tokens=None):
    rng = np.random.default_rng(seed)
    tokens = rng.integers(1, 20, len(minutes)) if tokens is None else tokens
    return Timeline(np.int32(tokens), np.float32(rng.random(len(minutes))), np.int32(minutes))


WINDOWS = [timeline([0, 0, 0, 1, 1, 90, 90, 91, 1439], 1), timeline([7], 2), timeline([5000, 5000, 5001, 200_000], 3)]


@pytest.mark.parametrize("minute_positions", [True, False])
def test_states_loss_and_gradients_equal_stock_transformers_with_an_explicit_mask(minute_positions):
    model = small_model()
    stock = stock_twin(model)
    batch = Batch.of(WINDOWS, minute_positions, CPU)
    tokens = torch.tensor(np.concatenate([window.tokens for window in WINDOWS])).long()
    positions = np.concatenate([w.minutes if minute_positions else np.arange(w.length) for w in WINDOWS])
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
    for ours, theirs in zip(model.llama.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_windows_in_one_batch_cannot_see_each_other(encoder):
    model = small_model(BINNED if ENCODER_INPUTS[encoder] == "bins" else NUMERIC, encoder=encoder)
    together = model.hidden_states(Batch.of(WINDOWS, True, CPU))
    alone = torch.cat([model.hidden_states(Batch.of([window], True, CPU)) for window in WINDOWS])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)


def test_the_last_token_sees_the_first_across_tied_and_gapped_minutes():
    model, minutes = small_model(), [0, 0, 30, 30, 900]
    one, other, later = (
        model.hidden_states(Batch.of([timeline(times, tokens=[first, 10, 11, 12, 13])], True, CPU))[-1]
        for first, times in ((14, minutes), (15, minutes), (14, [*minutes[:-1], 901]))
    )
    assert (one - other).abs().max() > 0.01
    assert (one - later).abs().max() > 0.01


def test_pad_and_the_first_token_of_a_sequence_are_not_predicted():
    sequences = [timeline([0] * 5, tokens=[9, 3, PAD, PAD, 2]), timeline([0] * 2, tokens=[2, 9])]
    assert Batch.of(sequences, False, CPU).targets.tolist() == [1, 4, 6]


def test_soft_inputs_and_targets_by_hand():
    soft = Soft(BINNED, hidden_size=1)
    soft.bins.weight.data = torch.tensor([[10.0], [20], [40], [80]])
    tokens, values = torch.tensor([4, 5, 6, 7, 8, 9]), torch.tensor([NAN, 1, 0, 0.25, 1, NAN])
    assert soft.embed(-torch.ones(6, 1), tokens, values)[:, 0].tolist() == [-1, 10, 10, 25, 80, -1]
    targets, weights = soft.targets(tokens, values)
    assert torch.zeros(6, 10).scatter_add(1, targets, weights)[:, 4:].tolist() == [
        [1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0.75, 0.25, 0, 0],
        [0, 0, 0, 0, 1, 0],
        [0, 0, 0, 0, 0, 1],
    ]


def test_the_chunked_loss_and_its_gradients_equal_torchs():
    torch.manual_seed(0)
    hidden, head = torch.randn(150, 8, requires_grad=True), torch.randn(5000, 8, requires_grad=True)
    targets, weights = torch.randint(3, (150, 2)), torch.randn(150, 2).softmax(1)
    dense = torch.zeros(150, 5000).scatter_add(1, targets, weights)
    ours = summed_cross_entropy(hidden, head, targets, weights) / 150
    theirs = torch.nn.functional.cross_entropy(hidden @ head.T, dense)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, (hidden, head)) for loss in (ours, theirs)))


def test_in_bfloat16_the_padding_of_the_vocabulary_takes_no_probability():
    torch.manual_seed(0)
    hidden, head = torch.randn(150, 8, requires_grad=True), (torch.randn(5, 8) / 4).requires_grad_()
    targets, weights = torch.randint(5, (150, 2)), torch.randn(150, 2).softmax(1)
    dense = torch.zeros(150, 5).scatter_add(1, targets, weights)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        ours = summed_cross_entropy(hidden, head, targets, weights)
    theirs = torch.nn.functional.cross_entropy(hidden @ head.T, dense, reduction="sum")
    found, expected = ((loss, *torch.autograd.grad(loss, (hidden, head))) for loss in (ours, theirs))
    assert all((one - other).norm() < 0.01 * other.norm() for one, other in zip(found, expected, strict=True))


@pytest.mark.parametrize(("kind", "embedded"), [(XVal, [3, -6, 0, 3]), (AffineXVal, [3, 94, 100, 3])])
def test_xval_inputs_and_loss_by_hand(kind, embedded):
    encoder = kind(NUMERIC, hidden_size=1)
    for name, parameter in encoder.named_parameters():
        parameter.data.fill_({"head.weight": 2, "head.bias": 1, "offset": 100}[name])
    tokens, values = torch.tensor([9, 5, 5, 5]), torch.tensor([NAN, -2, 0, NAN])
    assert encoder.embed(torch.full((4, 1), 3.0), tokens, values)[:, 0].tolist() == embedded
    assert encoder.value_loss(torch.tensor([[7.0], [1], [2], [7]]), tokens, values) == (3 + 2) ** 2 + (5 - 0) ** 2


def test_xval_predicts_z_from_the_token_before():
    model = small_model(NUMERIC, encoder="xval")
    batch = Batch.of(
        [Timeline(np.int32([2, 9, 5, 3]), np.float32([NAN, NAN, 1.5, NAN]), np.int32([0] * 4))], False, CPU
    )
    predicted = model.encoder.head(model.hidden_states(batch)[1])[0]
    torch.testing.assert_close(model(batch)[1], (predicted - 1.5) ** 2)
    assert model.target_counts(batch).tolist() == [3, 1]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_bfloat16_autocast_is_close_to_float32(encoder):
    model = small_model(BINNED if ENCODER_INPUTS[encoder] == "bins" else NUMERIC, encoder=encoder)
    batch = Batch.of(WINDOWS, True, CPU)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        losses = model(batch)
    assert losses.dtype == torch.float32
    torch.testing.assert_close(losses, model(batch), rtol=0.05, atol=0.1)


@pytest.mark.parametrize(("encoder", "tied"), [("soft", True), ("xval_affine", False)])
def test_a_checkpoint_comes_back_whole(tmp_path, encoder, tied):
    model = small_model(encoder=encoder, tied_embeddings=tied)
    save_checkpoint(model, tmp_path, "synthetic")
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    batch = Batch.of(WINDOWS, True, CPU)
    assert torch.equal(load_checkpoint(tmp_path)(batch), model(batch))


def test_a_checkpoint_opens_in_plain_transformers(tmp_path):
    model = small_model()
    save_checkpoint(model, tmp_path, "synthetic")
    batch = Batch.of(WINDOWS[:1], False, CPU)
    logits = AutoModelForCausalLM.from_pretrained(tmp_path)(batch.tokens[None]).logits[0]
    torch.testing.assert_close(logits, model.llama.lm_head(model.hidden_states(batch)), atol=1e-4, rtol=1e-4)


def masked_attention(query, key, value, offsets, _, longest, __, *, softmax_scale, causal=False):
    """flash_attn_varlen_func's contract, as a dense mask."""
    lengths = offsets.diff().tolist()
    assert (offsets.dtype, longest) == (torch.int32, max(lengths))
    allowed = torch.block_diag(*(torch.ones(length, length) for length in lengths))
    scores = torch.einsum("qhd,khd->hqk", query, key) * softmax_scale + (allowed.tril() if causal else allowed).log()
    return torch.einsum("hqk,khd->qhd", scores.softmax(-1), value)


def test_a_fast_kernel_is_checked_before_it_is_trusted(monkeypatch):
    flash_attn = types.SimpleNamespace(flash_attn_varlen_func=masked_attention)
    monkeypatch.setitem(sys.modules, "flash_attn", flash_attn)
    attention.check_kernel(attention.flash_attn_varlen, CPU, torch.float32, 8)
    flash_attn.flash_attn_varlen_func = lambda *args, causal, **rest: masked_attention(*args, **rest)
    with pytest.raises(RepbenchError, match="disagrees"):
        attention.check_kernel(attention.flash_attn_varlen, CPU, torch.float32, 8)


SOUND = f"from {__name__} import masked_attention as flash_attn_varlen_func"
IMPORTED = f"from {__name__} import masked_attention\nflash_attn_varlen_func = lambda q, *a, causal, **k: "


@pytest.fixture
def flash_attn(monkeypatch, tmp_path):
    """Install a flash_attn of this source. Torch's kernel needs a GPU, so plain attention stands in for it."""
    monkeypatch.setattr(attention, "torch_varlen", lambda *given: attention.one_by_one(*given))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "flash_attn", raising=False)
    yield (tmp_path / "flash_attn.py").write_text
    sys.modules.pop("flash_attn", None)


def test_a_sound_flash_attn_is_used_also_where_gradients_are_off(flash_attn):
    flash_attn(SOUND)
    with torch.no_grad():
        assert attention.first_sound_kernel(CPU, torch.float32, 8) is attention.flash_attn_varlen


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("cute = None", "cannot import name 'flash_attn_varlen_func'"),
        ("import flash_attn_0_cuda", "No module named 'flash_attn_0_cuda'"),
        ("raise OSError('undefined symbol: _ZN3c10')", "undefined symbol"),
        (IMPORTED + "masked_attention(q, *a, **k)", "disagrees"),
        (IMPORTED + "masked_attention(2 * q - q.detach(), *a, causal=True, **k)", "disagrees"),
    ],
    ids=["version 4", "half built", "another torch", "not causal", "wrong gradient"],
)
def test_an_unsound_flash_attn_gives_way_to_torchs_kernel(flash_attn, caplog, source, cause):
    flash_attn(source)
    assert attention.first_sound_kernel(CPU, torch.float32, 8) is attention.torch_varlen
    (warning,) = caplog.messages
    assert "flash_attn_varlen is not used" in warning
    assert cause in warning


def test_without_a_fast_kernel_attention_is_plain(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "flash_attn", None)
    assert attention.first_sound_kernel(CPU, torch.float32, 8) is attention.one_by_one
    (warning,) = caplog.messages
    assert "torch_varlen is not used" in warning


def test_sequences_of_one_length_attend_side_by_side_as_they_do_one_by_one():
    given = (
        *torch.randn(3, 21, 2, 8, generator=torch.Generator().manual_seed(0)),
        attention.Boundaries.of([7] * 3, CPU),
        0.3,
    )
    torch.testing.assert_close(attention.side_by_side(*given), attention.one_by_one(*given))


def test_the_model_package_loads_none_of_the_data_libraries():
    modules = "checkpoint", "extract", "gpu_check", "pretrain", "search"
    blocked = "duckdb", "isal", "polars", "meds", "snakemake", "numba", "matplotlib", "repbench.config"
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from repbench.model import {', '.join(modules)}"
    assert subprocess.run([sys.executable, "-c", f"{code}; import benchmarks.gpu"], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("size", [0, 1e-4, 1, 1e4])
def test_the_norm_and_its_gradients_equal_those_of_stock_transformers(size):
    torch.manual_seed(0)
    norm, hidden, gradient = LlamaRMSNorm(16, eps=1e-5), size * torch.randn(7, 16), torch.randn(7, 16)
    torch.nn.init.normal_(norm.weight)
    inputs = (hidden.requires_grad_(), norm.weight)
    ours, stock = (
        (out, *torch.autograd.grad(out, inputs, gradient)) for out in (rms_normed(norm, hidden), norm(hidden))
    )
    for found, expected in zip(ours, stock, strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())
