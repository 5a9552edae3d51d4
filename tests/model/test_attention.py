"""The attention kernels, and the check that chooses among them."""

import sys
import types

import pytest
import torch

from helpers.models import CPU
from repbench.errors import RepbenchError
from repbench.model import attention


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


CORRECT = f"from {__name__} import masked_attention as flash_attn_varlen_func"
IMPORTED = f"from {__name__} import masked_attention\nflash_attn_varlen_func = lambda q, *a, causal, **k: "


@pytest.fixture
def flash_attn(monkeypatch, tmp_path):
    """Install a flash_attn of this source. Torch's kernel needs a GPU, so plain attention stands in for it."""
    monkeypatch.setattr(attention, "torch_varlen", lambda *given: attention.sdpa_per_sequence(*given))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "flash_attn", raising=False)
    yield (tmp_path / "flash_attn.py").write_text
    sys.modules.pop("flash_attn", None)


def test_a_correct_flash_attn_is_used_also_where_gradients_are_off(flash_attn):
    flash_attn(CORRECT)
    with torch.no_grad():
        assert attention.fastest_correct_kernel(CPU, torch.float32, 8) is attention.flash_attn_varlen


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
def test_a_faulty_flash_attn_gives_way_to_torchs_kernel(flash_attn, caplog, source, cause):
    flash_attn(source)
    assert attention.fastest_correct_kernel(CPU, torch.float32, 8) is attention.torch_varlen
    (warning,) = caplog.messages
    assert "flash_attn_varlen is not used" in warning
    assert cause in warning


def test_without_a_fast_kernel_attention_is_plain(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "flash_attn", None)
    assert attention.fastest_correct_kernel(CPU, torch.float32, 8) is attention.sdpa_per_sequence
    (warning,) = caplog.messages
    assert "torch_varlen is not used" in warning


def test_sequences_of_one_length_attend_in_a_batch_as_they_do_one_by_one():
    given = (
        *torch.randn(3, 21, 2, 8, generator=torch.Generator().manual_seed(0)),
        attention.Boundaries.from_lengths([7] * 3, CPU),
        0.3,
    )
    torch.testing.assert_close(attention.sdpa_batched(*given), attention.sdpa_per_sequence(*given))
