"""Hidden states at the prediction time, and their pooling."""

from dataclasses import replace

import pytest
import torch

from helpers.models import ARCHITECTURE, CPU, first_admissions, small_model
from repbench.io.timelines import Timelines
from repbench.model.batching import Batch
from repbench.model.extract import hidden_states
from repbench.model.network import EventModel


@pytest.fixture(scope="module")
def few(simulated):
    return first_admissions(simulated, 30)


def test_the_state_is_that_of_the_last_early_token(few):
    model = EventModel(replace(ARCHITECTURE, time="rope"), few.layout)
    hidden = hidden_states(model, few, CPU)
    assert hidden["admission_id"].to_pylist() == few.admission_ids.tolist()
    for row, state in enumerate(hidden["state"].to_pylist()):
        states = model.hidden_states(Batch.from_sequences([few.full(row)], "rope", CPU))
        torch.testing.assert_close(torch.tensor(state), states[few.early_lengths[row] - 1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_pooling_is_over_one_admissions_early_tokens(simulated, pooling):
    tokenizer = simulated.fit()
    few = Timelines([simulated.tokenized(tokenizer, context=256)[0][0].slice(0, 4)], tokenizer.vocabulary.layout)
    model = small_model(few.layout)
    for row, state in enumerate(hidden_states(model, few, CPU, pooling)["state"].to_pylist()):
        alone = model.hidden_states(Batch.from_sequences([few.early(row)], "order", CPU)).detach().numpy()
        assert state == pytest.approx(getattr(alone, pooling)(axis=0), abs=1e-5)
