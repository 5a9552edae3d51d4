"""The chunked cross-entropy against torch's."""

import pytest
import torch

from repbench.model import token_loss
from repbench.model.token_loss import summed_cross_entropy


def test_the_chunked_loss_and_its_gradients_equal_torchs():
    torch.manual_seed(0)
    hidden, head = torch.randn(900, 8, requires_grad=True), torch.randn(5000, 8, requires_grad=True)
    targets, weights = torch.randint(3, (900, 2)), torch.randn(900, 2).softmax(1)
    dense = torch.zeros(900, 5000).scatter_add(1, targets, weights)
    ours = summed_cross_entropy(hidden, head, targets, weights) / 900
    theirs = torch.nn.functional.cross_entropy(hidden @ head.T, dense)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, (hidden, head)) for loss in (ours, theirs)))


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_in_bfloat16_they_are_within_a_percent_and_padding_takes_no_probability(monkeypatch, as_on_a_gpu):
    if as_on_a_gpu:
        monkeypatch.setattr(token_loss, "_in_place", token_loss._padded_for_gpu)
    torch.manual_seed(0)
    hidden, head = torch.randn(150, 8, requires_grad=True), (torch.randn(5, 8) / 4).requires_grad_()
    targets, weights = torch.randint(5, (150, 2)), torch.randn(150, 2).softmax(1)
    dense = torch.zeros(150, 5).scatter_add(1, targets, weights)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        ours = summed_cross_entropy(hidden, head, targets, weights)
    theirs = torch.nn.functional.cross_entropy(hidden @ head.T, dense, reduction="sum")
    found, expected = ((loss, *torch.autograd.grad(loss, (hidden, head))) for loss in (ours, theirs))
    assert all((one - other).norm() < 0.01 * other.norm() for one, other in zip(found, expected, strict=True))
