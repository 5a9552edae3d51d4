"""Muon against torch's."""

import torch

from repbench.training import optimizers


def test_muon_follows_torchs():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(12, 8), (8, 12), (12, 8)]]
    ours, theirs = ([torch.nn.Parameter(matrix.clone()) for matrix in start] for _ in range(2))
    steppers = optimizers.Muon(ours, 0.1, 0.5), torch.optim.Muon(theirs, lr=0.1, weight_decay=0.5, momentum=0.95)
    for _ in range(4):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for stepper in steppers:
            stepper.step()
    # torch iterates in bfloat16, which is good to about 1% of an update.
    for mine, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(mine, other, atol=0.01, rtol=0)
