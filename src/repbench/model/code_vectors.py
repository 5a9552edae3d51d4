"""Read each code's description with a text encoder, and start the code's embeddings from that."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch import Tensor

from repbench.errors import RepbenchError
from repbench.io.files import StrPath
from repbench.io.storage import read_parquet
from repbench.io.timelines import Layout
from repbench.model.encoders import INIT_STD
from repbench.training.hub import explain_load_errors

TEXTS_PER_BATCH, MAX_TEXT_TOKENS = 64, 64
# Of an embedding's variance. The rest stays random, which tells apart a code's bins, and codes that read alike.
TEXT_SHARE = 0.5


@torch.no_grad()
def encode_texts(texts: Sequence[str], encoder: str) -> pa.Table:
    """Each `text` with its `vector`, the mean of its tokens' final states. `encoder` is a hub name or a folder."""
    with explain_load_errors(encoder):
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
        model = transformers.AutoModel.from_pretrained(encoder, trust_remote_code=False, dtype=torch.float32).eval()
    # Given a config alone, transformers makes a tokenizer that knows no word.
    if model.config.is_encoder_decoder or not tokenizer.pad_token or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise RepbenchError(f"text_encoder: {encoder} is no encoder with a tokenizer. Choose a model of BERT's kind.")
    means = []
    for start in range(0, len(texts), TEXTS_PER_BATCH):
        batch = list(texts[start : start + TEXTS_PER_BATCH])
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=MAX_TEXT_TOKENS, return_tensors="pt")
        mask = inputs["attention_mask"][..., None]
        means.append((model(**inputs).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1))
    vectors = torch.cat(means).numpy()
    return pa.table({"text": texts, "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])})


@torch.no_grad()
def start_from_vectors(embeddings: Tensor, layout: Layout, path: StrPath) -> None:
    """Mix each code's vector into the random embeddings of its token and its fused bins, and keep their size."""
    stored = read_parquet(path, "code_vectors")["vector"].combine_chunks()
    vectors = torch.nn.functional.normalize(torch.tensor(stored.flatten().to_numpy()).view(len(stored), -1))
    # What all texts share says nothing. A random projection keeps the angles between them, at any width.
    projected = (vectors - vectors.mean(dim=0)) @ torch.randn(vectors.shape[1], embeddings.shape[1])
    scaled = INIT_STD * torch.nn.functional.rms_norm(projected, projected.shape[1:])
    tokens_per_code = torch.from_numpy(np.array(layout.fused_bins or [0] * layout.code_count) + 1)
    of_codes = embeddings[layout.first_code_token :]
    of_codes.mul_((1 - TEXT_SHARE) ** 0.5).add_(scaled.repeat_interleave(tokens_per_code, dim=0), alpha=TEXT_SHARE**0.5)
