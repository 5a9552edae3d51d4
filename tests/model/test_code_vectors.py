"""Code embeddings that start from a text encoder's reading of the codes."""

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from torch.nn.functional import cosine_similarity

from helpers.notes import small_bert
from repbench.errors import RepbenchError
from repbench.io.storage import write_parquet
from repbench.io.timelines import Layout
from repbench.model.code_vectors import encode_texts
from repbench.model.encoders import INIT_STD
from repbench.model.network import initial_model
from repbench.model.settings import Architecture


def test_a_vector_is_the_mean_state_of_its_text_alone(tmp_path):
    small_bert(tmp_path / "bert")
    texts, folder = ["fever", "the patient has a fever and a cough"], str(tmp_path / "bert")
    tokenizer, bert = transformers.AutoTokenizer.from_pretrained(folder), transformers.AutoModel.from_pretrained(folder)
    alone = [bert(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(dim=0).tolist() for text in texts]
    np.testing.assert_allclose(encode_texts(texts, folder)["vector"].to_pylist(), alone, atol=1e-5)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(RepbenchError, match=r"can't be read.*save_pretrained"):
        encode_texts(["fever"], str(tmp_path))


def test_codes_that_read_alike_start_alike_with_their_bins_and_nothing_else_changes(tmp_path):
    # Five special tokens, then four codes. The first has two fused bins, and reads as the second does.
    layout, path = Layout(11, 5, 0, (2, 0, 0, 0)), str(tmp_path / "vectors.parquet")
    vectors = pa.FixedSizeListArray.from_arrays(np.eye(3, dtype=np.float32)[[0, 0, 1, 2]].ravel(), 3)
    write_parquet(pa.table({"vector": vectors}), path, "code_vectors", "test")
    architecture = Architecture(hidden_size=512, mlp_size=8, layers=1, heads=1, head_size=8, context=16)
    plain, described = (initial_model(architecture, layout, 0, each).state_dict() for each in (None, path))
    changed = {name for name in plain if not torch.equal(plain[name], described[name])}
    name = "backbone.stock.model.embed_tokens.weight"
    assert changed == {name, "backbone.stock.lm_head.weight"}
    table = described[name]
    assert torch.equal(table[:5], plain[name][:5])
    assert table[5:].std(dim=1).tolist() == pytest.approx([INIT_STD] * 6, rel=0.1)
    assert cosine_similarity(table[5:6], table[6:9]).tolist() == pytest.approx([0.5] * 3, abs=0.1)
    assert cosine_similarity(table[5:6], table[9:]).max() < 0
