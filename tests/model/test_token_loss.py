"""The chunked cross-entropy against torch's."""

import torch

from repbench.model.token_loss import summed_cross_entropy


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
