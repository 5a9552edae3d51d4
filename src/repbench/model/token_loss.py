"""Cross-entropy over the vocabulary, a few rows at a time, so that the logits are never all in memory."""

from typing import Any

import torch
from torch import Tensor

# On a CPU a chunk should stay in the cache. On a GPU it should fill the device.
LOGITS_PER_CHUNK = {"cpu": 1 << 18, "cuda": 1 << 27}
FEWEST_ROWS = 64
# Below this a probability underflows. It caps one token's reported loss at 87, and leaves its gradient exact.
LEAST_PROBABILITY = torch.finfo(torch.float32).tiny


class _ChunkedCrossEntropy(torch.autograd.Function):
    """The gradients are made with the loss, while each chunk's probabilities are at hand."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor, learn: bool) -> Tensor:
        rows = max(FEWEST_ROWS, min(len(hidden), LOGITS_PER_CHUNK[hidden.device.type] // len(head)))
        loss = torch.zeros((), device=hidden.device)
        for_hidden, for_head = torch.empty_like(hidden), torch.zeros_like(head)
        # Autocast skips operations that write in place. Without it, they save a CPU many allocations.
        room = None if torch.is_autocast_enabled(hidden.device.type) else hidden.new_empty(rows, len(head))
        for start in range(0, len(hidden), rows):
            chunk = slice(start, start + rows)
            if room is None:
                probabilities = (hidden[chunk] @ head.T).softmax(dim=1, dtype=torch.float32)
            else:
                logits = torch.mm(hidden[chunk], head.T, out=room[: len(hidden) - start])
                probabilities = torch.softmax(logits, dim=1, out=logits)
            loss -= (probabilities.gather(1, targets[chunk]).clamp(min=LEAST_PROBABILITY).log() * weights[chunk]).sum()
            if learn:
                errors = probabilities.scatter_add_(1, targets[chunk], -weights[chunk])
                for_hidden[chunk] = errors @ head
                if room is None:
                    for_head += errors.T @ hidden[chunk]
                else:
                    for_head.addmm_(errors.T, hidden[chunk])
        context.save_for_backward(for_hidden, for_head)
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        for_hidden, for_head = context.saved_tensors
        return for_hidden * scale, for_head * scale, None, None, None


def summed_cross_entropy(hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Each row's target is a mix of the tokens in its row of `targets`, with `weights` that sum to 1."""
    return _ChunkedCrossEntropy.apply(hidden, head, targets, weights, torch.is_grad_enabled())
