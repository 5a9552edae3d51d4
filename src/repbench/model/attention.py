"""Causal attention over sequences laid end to end, with their boundaries given explicitly."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Self, cast

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from repbench.errors import RepbenchError
from repbench.training.device import to_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Boundaries:
    """The lengths of a batch's sequences, and where each starts and the last one ends."""

    lengths: list[int]
    offsets: Tensor

    @classmethod
    def from_lengths(cls, lengths: list[int], device: torch.device) -> Self:
        return cls(lengths, to_device(torch.tensor([0, *accumulate(lengths)], dtype=torch.int32), device))


# Takes query, key and value as (tokens, heads, head size), and returns that shape.
Kernel = Callable[[Tensor, Tensor, Tensor, Boundaries, float], Tensor]


def sdpa_per_sequence(query: Tensor, key: Tensor, value: Tensor, boundaries: Boundaries, scale: float) -> Tensor:
    """torch's attention on one sequence at a time. It runs anywhere, and is the reference for the others."""
    pieces = (tensor.transpose(0, 1)[None].split(boundaries.lengths, dim=2) for tensor in (query, key, value))
    outputs = [
        scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale) for q, k, v in zip(*pieces, strict=True)
    ]
    return torch.cat([output[0].transpose(0, 1) for output in outputs])


def sdpa_batched(query: Tensor, key: Tensor, value: Tensor, boundaries: Boundaries, scale: float) -> Tensor:
    """torch's attention on sequences of one length, which it can give to cuDNN."""
    stacks = (tensor.unflatten(0, (len(boundaries.lengths), -1)).transpose(1, 2) for tensor in (query, key, value))
    query, key, value = stacks
    return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale).transpose(1, 2).flatten(0, 1)


def flash_attn_varlen(query: Tensor, key: Tensor, value: Tensor, boundaries: Boundaries, scale: float) -> Tensor:
    from flash_attn import flash_attn_varlen_func

    offsets, longest = boundaries.offsets, max(boundaries.lengths)
    return flash_attn_varlen_func(
        query, key, value, offsets, offsets, longest, longest, softmax_scale=scale, causal=True
    )


def torch_varlen(query: Tensor, key: Tensor, value: Tensor, boundaries: Boundaries, scale: float) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    offsets, longest = boundaries.offsets, max(boundaries.lengths)
    causal = (-1, 0)
    return cast(
        Tensor, varlen_attn(query, key, value, offsets, offsets, longest, longest, scale=scale, window_size=causal)
    )


def check_kernel(kernel: Kernel, device: torch.device, dtype: torch.dtype, head_size: int) -> None:
    """Compare a kernel with the reference. One that is not causal, or looks across a boundary, would still train."""
    boundaries, scale = Boundaries.from_lengths([5, 1, 26], device), head_size**-0.5
    drawn = torch.randn(4, 32, 2, head_size, generator=torch.Generator().manual_seed(0)).to(device, dtype)

    def output_and_gradients(run: Kernel) -> Tensor:
        query, key, value = inputs = [tensor.clone().requires_grad_() for tensor in drawn[:3]]
        with torch.enable_grad():
            output = run(query, key, value, boundaries, scale)
            return torch.stack([output, *torch.autograd.grad(output, inputs, drawn[3])]).float()

    if not torch.allclose(output_and_gradients(kernel), output_and_gradients(sdpa_per_sequence), atol=0.05, rtol=0.02):
        raise RepbenchError("It disagrees with plain attention.")


def fastest_correct_kernel(device: torch.device, dtype: torch.dtype, head_size: int) -> Kernel:
    """The fastest kernel that imports, runs, and agrees with plain attention."""
    for kernel in (flash_attn_varlen, torch_varlen):
        try:
            check_kernel(kernel, device, dtype, head_size)
        except Exception as error:  # A build for another torch or another card can raise anything.
            if not (isinstance(error, ModuleNotFoundError) and error.name == "flash_attn"):
                cause = str(error).partition("\n")[0]
                log.warning("Warning: %s is not used, so attention may be slower. %s", kernel.__name__, cause)
        else:
            return kernel
    return sdpa_per_sequence


@cache
def kernel_for(device: torch.device, dtype: torch.dtype, head_size: int) -> Kernel:
    if device.type != "cuda" or dtype != torch.bfloat16 or head_size % 8 or head_size > 256:
        return sdpa_per_sequence
    kernel = fastest_correct_kernel(device, dtype, head_size)
    log.info("Attention kernel: %s", kernel.__name__)
    return kernel


def attend(query: Tensor, key: Tensor, value: Tensor, boundaries: Boundaries) -> Tensor:
    """Causal attention within each sequence, by the best kernel for the device."""
    head_size, lengths = value.shape[-1], boundaries.lengths
    kernel = kernel_for(value.device, value.dtype, head_size)
    if value.is_cuda and len(lengths) > 1 and min(lengths) == max(lengths):
        kernel = sdpa_batched
    return kernel(query, key, value, boundaries, head_size**-0.5)
