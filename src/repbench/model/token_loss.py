"""Cross-entropy over the vocabulary, a few rows at a time, so that the logits are never all in memory."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from repbench.training.compilation import compilable

# On a CPU a chunk should stay in the cache. On a GPU it should fill the device.
LOGITS_PER_CHUNK = {"cpu": 1 << 18, "cuda": 1 << 27}
# In bfloat16 each chunk also converts the gradient of the whole head, so fewer are faster.
LOGITS_PER_CPU_CHUNK_IN_BFLOAT16 = 1 << 21
MIN_ROWS = 64
# A GPU's matrix units are several times slower on a size that is no multiple of 8.
VOCABULARY_STEP = 64
# Below this a probability underflows. It caps one token's reported loss at 87, and leaves its gradient exact.
MIN_PROBABILITY = torch.finfo(torch.float32).tiny

# The loss, and its gradients for the states and the head. These are made while each chunk's probabilities are at hand.
LossAndGradients = tuple[Tensor, Tensor, Tensor]


def _chunks(hidden: Tensor, head: Tensor) -> Iterator[slice]:
    is_cpu_bfloat16 = hidden.is_cpu and hidden.dtype == torch.bfloat16
    logits = LOGITS_PER_CPU_CHUNK_IN_BFLOAT16 if is_cpu_bfloat16 else LOGITS_PER_CHUNK[hidden.device.type]
    # Each chunk passes over the whole head, so one with fewer logits than the head has weights would save nothing.
    rows = max(MIN_ROWS, head.shape[1], logits // len(head))
    return (slice(start, start + rows) for start in range(0, len(hidden), rows))


def _in_place(hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor, with_gradients: bool) -> LossAndGradients:
    loss, for_hidden, for_head = hidden.new_zeros(()), torch.empty_like(hidden), torch.zeros_like(head)
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else head.dtype
    hidden, head = hidden.to(dtype), head.to(dtype)
    for chunk in _chunks(hidden, head):
        logits = hidden[chunk] @ head.T
        probabilities = torch.softmax(logits, dim=1, out=logits)
        loss -= (
            probabilities.gather(1, targets[chunk]).float().clamp(min=MIN_PROBABILITY).log() * weights[chunk]
        ).sum()
        if with_gradients:
            for_logits = probabilities.scatter_add_(1, targets[chunk], -weights[chunk].to(dtype))
            for_hidden[chunk] = for_logits @ head
            if dtype == for_head.dtype:
                for_head.addmm_(for_logits.T, hidden[chunk])
            else:
                for_head += for_logits.T @ hidden[chunk]
    return loss, for_hidden, for_head


def _padded_for_gpu(
    hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor, with_gradients: bool
) -> LossAndGradients:
    loss, for_hidden, for_head = hidden.new_zeros(()), torch.empty_like(hidden), torch.zeros_like(head)
    vocab_size, dtype = len(head), torch.get_autocast_dtype(hidden.device.type)
    hidden, head = hidden.to(dtype), pad(head.to(dtype), (0, 0, 0, -vocab_size % VOCABULARY_STEP))
    for chunk in _chunks(hidden, head):
        chunk_loss, for_logits = _chunk_loss(hidden[chunk] @ head.T, targets[chunk], weights[chunk], vocab_size)
        loss += chunk_loss
        if with_gradients:
            for_hidden[chunk] = for_logits @ head
            for_head += (for_logits.T @ hidden[chunk])[:vocab_size]
    return loss, for_hidden, for_head


@compilable
def _chunk_loss(logits: Tensor, targets: Tensor, weights: Tensor, vocab_size: int) -> tuple[Tensor, Tensor]:
    tokens = torch.arange(logits.shape[1], device=logits.device)
    log_probabilities = logits.float().masked_fill(tokens >= vocab_size, -math.inf).log_softmax(dim=1)
    for_logits = log_probabilities.exp()
    for column in range(targets.shape[1]):
        for_logits = for_logits - (tokens == targets[:, column, None]) * weights[:, column, None]
    return -(log_probabilities.gather(1, targets) * weights).sum(), for_logits.to(logits.dtype)


class _ChunkedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor, with_gradients: bool
    ) -> Tensor:
        compute = _padded_for_gpu if hidden.is_cuda and torch.is_autocast_enabled("cuda") else _in_place
        loss, *gradients = compute(hidden.detach(), head.detach(), targets, weights, with_gradients)
        context.save_for_backward(*gradients)
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        for_hidden, for_head = context.saved_tensors
        return for_hidden * scale, for_head * scale, None, None, None


def summed_cross_entropy(hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The cross-entropy of `hidden @ head.T`, summed. A row's target mixes its `targets` by `weights` that sum to 1."""
    return _ChunkedCrossEntropy.apply(hidden, head, targets, weights, torch.is_grad_enabled())
