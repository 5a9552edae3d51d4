"""Hidden states at the prediction time, and their pooling."""

from dataclasses import replace

import pytest
import torch

from helpers.models import ARCHITECTURE, CPU, small_model
from repbench.io.timelines import Timelines
from repbench.model.batching import Batch
from repbench.model.extract import hidden_states
from repbench.model.network import EventModel
from repbench.tokens.apply import Window, tokenize_samples


def first_samples(data, count, context):
    tokenizer, events = data.fit(), replace(data.sample_events(), samples=data.samples.head(count))
    return Timelines(list(tokenize_samples(tokenizer, events, Window(context))), tokenizer.vocabulary.layout)


def test_the_state_is_that_of_the_last_early_token(simulated):
    few, whole = first_samples(simulated, 60, context=4096), simulated.timelines(simulated.fit())
    model = EventModel(replace(ARCHITECTURE, time="rope"), few.layout)
    hidden = hidden_states(model, few, CPU)
    assert hidden["sample_id"].to_pylist() == list(range(60))
    assert hidden["admission_id"].to_pylist() == whole.ids[:60].tolist()
    for row, state in enumerate(hidden["state"].to_pylist()):
        states = model.hidden_states(Batch.from_sequences([whole[row]], "rope", CPU))
        torch.testing.assert_close(torch.tensor(state), states[few.lengths[row] - 1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_pooling_is_over_one_samples_early_tokens(simulated, pooling):
    few = first_samples(simulated, 4, context=256)
    model = small_model(few.layout)
    for row, state in enumerate(hidden_states(model, few, CPU, pooling)["state"].to_pylist()):
        alone = model.hidden_states(Batch.from_sequences([few[row]], "order", CPU)).detach().numpy()
        assert state == pytest.approx(getattr(alone, pooling)(axis=0), abs=1e-5)
