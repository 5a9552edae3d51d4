"""Checkpoints open in repbench and in plain transformers."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from helpers.models import CPU, WINDOWS, small_model
from repbench.model.batching import Batch
from repbench.model.checkpoint import load_checkpoint, save_checkpoint


@pytest.mark.parametrize(("encoder", "tied"), [("soft", True), ("xval_affine", False)])
def test_a_checkpoint_comes_back_unchanged(tmp_path, encoder, tied):
    model = small_model(encoder=encoder, tied_embeddings=tied)
    save_checkpoint(model, tmp_path, "synthetic")
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    batch = Batch.from_sequences(WINDOWS, "rope", CPU)
    assert torch.equal(load_checkpoint(tmp_path)(batch), model(batch))


def test_a_checkpoint_opens_in_plain_transformers(tmp_path):
    model = small_model()
    save_checkpoint(model, tmp_path, "synthetic")
    batch = Batch.from_sequences(WINDOWS[:1], "order", CPU)
    logits = AutoModelForCausalLM.from_pretrained(tmp_path)(batch.tokens[None]).logits[0]
    torch.testing.assert_close(logits, model.backbone.stock.lm_head(model.hidden_states(batch)), atol=1e-4, rtol=1e-4)
