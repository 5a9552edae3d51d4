"""A Llama's norm, in fewer passes over memory where no compiler fuses them."""

from typing import Any

import torch
from torch import Tensor


def rms_normed(norm: Any, hidden: Tensor) -> Tensor:
    """As `norm(hidden)`, for a row of `hidden` per token. Outside training the module runs, and so do its hooks."""
    if hidden.device.type != "cpu" or not torch.is_grad_enabled() or torch.compiler.is_compiling():
        return norm(hidden)
    return _RmsNorm.apply(hidden, norm.weight, norm.variance_epsilon)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = torch.rsqrt(torch.linalg.vector_norm(hidden, dim=1, keepdim=True).square() / len(weight) + epsilon)
        unit = hidden * scale
        context.save_for_backward(unit, scale, weight)
        return unit * weight

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        unit, scale, weight = context.saved_tensors
        products = gradient * unit
        for_weight, along_row = products.sum(dim=0), products @ weight / len(weight)
        # A row's length changes nothing, so the part of the gradient along the row is taken out.
        for_hidden = torch.mul(gradient, weight, out=products).addcmul_(unit, along_row[:, None], value=-1)
        return for_hidden.mul_(scale), for_weight, None
