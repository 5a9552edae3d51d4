"""The norms of xVal's hidden states, against stock transformers."""

import numpy as np
import pytest
import torch
from transformers import LlamaForCausalLM

from helpers.hospitals import event, hospital, stay
from repbench.model.checkpoint import save_checkpoint
from repbench.model.network import EventModel
from repbench.model.settings import Architecture
from repbench.model.value_norms import norms_at_values
from repbench.report.topics.embeddings import TrainedArm
from repbench.report.topics.value_norms import norms_table

K = "LAB//50971//mEq/L"


def test_norms_are_those_of_a_stock_llama_and_embeddings_are_read_without_torch(tmp_path):
    rows = [event(hour, K, hour**2) for hour in range(1, 8)]
    data = hospital(tmp_path, stay(1, *rows), stay(2, *rows[:4], event(30, K, 1), patient=7), splits={7: "held_out"})
    tokenizer = data.fit(values="xval")
    timelines = data.early(tokenizer)
    model = EventModel(Architecture(16, 32, 3, 2, 8, 64, encoder="xval"), timelines.layout).eval()
    save_checkpoint(model, tmp_path / "model", "handmade")
    scores, norms, patients = norms_at_values(model, timelines)

    stock, early = LlamaForCausalLM.from_pretrained(tmp_path / "model").model, timelines[1]
    stock.norm = torch.nn.Identity()
    has_value = ~np.isnan(early.values)
    with torch.no_grad():
        inputs = (
            stock.embed_tokens(torch.tensor(early.tokens)) * torch.tensor(np.where(has_value, early.values, 1))[:, None]
        )
        states = stock(inputs_embeds=inputs[None], output_hidden_states=True).hidden_states
    assert (len(scores), list(norms), patients.tolist()) == (4, [0, 2], [7] * 4)
    for layer, found in norms.items():
        assert found == pytest.approx(states[layer + 1][0].norm(dim=1).numpy()[has_value], rel=1e-4)

    tokenizer.save(tmp_path / "tokenizer.json", "handmade")
    data.counts().save(tmp_path / "counts", "handmade")
    loaded = TrainedArm.load(tmp_path / "tokenizer.json", tmp_path / "counts", tmp_path / "model")
    assert np.array_equal(loaded.embeddings, stock.embed_tokens.weight.detach())


def test_the_near_zero_ratio_by_hand():
    scores, norms = np.repeat([-0.4, 0.5, -5], [11, 12, 3]), np.repeat([2.0, 4, 9], [11, 12, 3])
    table = norms_table({"a": (scores, {0: norms}, np.arange(26))}, 11)
    assert table.select("z_low", "z_high", "positions", "mean", "near_zero_ratio").rows() == [
        (0, 0.5, 11, 2, 0.4),
        (0.5, 5, 15, 5, 0.4),
    ]
