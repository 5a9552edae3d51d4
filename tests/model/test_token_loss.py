"""The chunked cross-entropy against torch's."""

import torch

from repbench.model.token_loss import summed_cross_entropy


def test_the_chunked_loss_and_its_gradients_equal_torchs():
    torch.manual_seed(0)
    hidden, head = torch.randn(500, 8, requires_grad=True), torch.randn(5000, 8, requires_grad=True)
    targets, weights = torch.randint(3, (500, 2)), torch.randn(500, 2).softmax(1)
    dense = torch.zeros(500, 5000).scatter_add(1, targets, weights)
    ours = summed_cross_entropy(hidden, head, targets, weights) / 500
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


def test_a_large_head_trains_in_bfloat16_within_a_percent_and_is_evaluated_in_float32(monkeypatch):
    monkeypatch.setattr("repbench.model.token_loss.has_bfloat16_cpu", lambda: True)
    torch.manual_seed(0)
    hidden, head = torch.randn(150, 64, requires_grad=True), (torch.randn(2048, 64) / 8).requires_grad_()
    targets, weights = torch.randint(2048, (150, 1)), torch.ones(150, 1)
    ours = summed_cross_entropy(hidden, head, targets, weights)
    theirs = torch.nn.functional.cross_entropy(hidden @ head.T, targets[:, 0], reduction="sum")
    found, expected = ((loss, *torch.autograd.grad(loss, (hidden, head))) for loss in (ours, theirs))
    assert all((one - other).norm() < 0.01 * other.norm() for one, other in zip(found, expected, strict=True))
    assert not torch.allclose(found[1], expected[1], atol=1e-5)
    with torch.no_grad():
        torch.testing.assert_close(summed_cross_entropy(hidden, head, targets, weights), theirs)
