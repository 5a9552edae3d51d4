"""AdamW alone, or Muon for the hidden matrices with AdamW for the rest."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in a stack towards 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if is_tall else matrices
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide.mT if is_tall else wide


class Muon(torch.optim.Optimizer):
    """torch.optim.Muon, but iterating in float32 on a CPU, where bfloat16 can be thirty times slower."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = group["params"]
            gradients = torch.stack([parameter.grad for parameter in parameters])
            if not (state := self.state[parameters[0]]):
                state["momentum_of_group"] = torch.zeros_like(gradients)
            momentum = state["momentum_of_group"]
            momentum.lerp_(gradients, 1 - MOMENTUM)
            nesterov = gradients.lerp_(momentum, MOMENTUM)
            updates = gradients.copy_(orthogonalize(nesterov.bfloat16() if nesterov.is_cuda else nesterov)).unbind()
            rows, columns = parameters[0].shape
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, updates, alpha=-group["lr"] * math.sqrt(max(1, rows / columns)))


def muon_flops_per_matrix(rows: int, columns: int) -> int:
    """The FLOPs that `orthogonalize` takes for one matrix."""
    short, long = sorted((rows, columns))
    return NEWTON_SCHULZ_STEPS * 2 * short**2 * (2 * long + short)


def build_optimizers(
    model: nn.Module, for_muon: list[nn.Parameter], rate: float, weight_decay: float
) -> list[torch.optim.Optimizer]:
    """Muon for these matrices, if any, and AdamW for the model's other parameters. Vectors get no weight decay."""
    rest = [p for p in model.parameters() if not any(p is taken for taken in for_muon)]
    groups = [
        {"params": [p for p in rest if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in rest if p.ndim == 1], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, lr=rate, fused=True)
    return [adamw, Muon(for_muon, rate, weight_decay)] if for_muon else [adamw]
