"""The search for a learning rate."""

import numpy as np
import pytest

from repbench.training.search import best_rate, extend_search


@pytest.mark.parametrize(
    ("ideal", "max_steps", "further", "chosen"),
    [(0.01, 2, [], 0.01), (0.1, 2, [1], 0.1), (1e-4, 5, [1e-4, 1e-5], 1e-4), (1e3, 2, [1, 10], 10), (1, 0, [], 0.1)],
)
def test_a_search_goes_on_past_the_edge_of_its_grid(ideal, max_steps, further, chosen):
    def loss(rate):
        return np.log(rate / ideal) ** 2

    losses = extend_search({rate: loss(rate) for rate in (0.001, 0.01, 0.1)}, max_steps, loss)
    assert (list(losses)[3:], best_rate(losses)) == (further, chosen)
