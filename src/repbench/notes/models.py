"""The four neural models. Each takes a list of patients, and gives a logit for each patient and outcome."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repbench.notes.buckets import encode_by_length, take
from repbench.notes.examples import Patient
from repbench.notes.levels import BertLevel, LstmLevel, TransformerLevel, WordVectorLevel, glorot
from repbench.notes.ragged import Array

HAN_DROPOUT = 0.5
BLOCK, RANDOM_BLOCKS, BIGBIRD_DROPOUT = 16, 3, 0.1
# After one batch of 176 tokens or fewer, transformers' BigBird would change to full attention for good.
MIN_BIGBIRD_TOKENS, BIGBIRD_LENGTH_STEP = 192, 64


class NotesModel(nn.Module):
    """A linear head on a subclass's embedding of each patient. `marks` are CLS and SEP, if it uses them."""

    def __init__(self, width: int, outcomes: int, marks: Sequence[int]) -> None:
        super().__init__()
        self.head = glorot(nn.Linear(width, outcomes))
        self.opening, self.closing = np.array(marks[:1], dtype=np.int64), np.array(marks[1:], dtype=np.int64)

    def embed(self, patients: Sequence[Patient]) -> Tensor:
        raise NotImplementedError

    def forward(self, patients: Sequence[Patient]) -> Tensor:
        return self.head(self.embed(patients)).float()

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)


class Hierarchy(NotesModel):
    """Words to sentences, sentences to documents, and documents to a patient."""

    def __init__(self, levels: Sequence[Any], width: int, outcomes: int, marks: Sequence[int]) -> None:
        super().__init__(width, outcomes, marks)
        self.words, self.sentences, self.documents = levels

    def embed(self, patients: Sequence[Patient]) -> Tensor:
        documents = [document for patient in patients for document in patient]
        # Notes are full of copied sentences, and each is encoded once.
        distinct = {sentence.tobytes(): sentence for document in documents for sentence in document}
        row_by_bytes = {key: row for row, key in enumerate(distinct)}
        rows = [row_by_bytes[sentence.tobytes()] for document in documents for sentence in document]
        sentences = list(distinct.values())
        tokens = np.concatenate([part for sentence in sentences for part in (self.opening, sentence, self.closing)])
        lengths = _lengths(sentences) + len(self.opening) + len(self.closing)
        states = encode_by_length(
            self.words, torch.from_numpy(tokens).to(self.head.weight.device), lengths, self.words.embed
        )
        states = encode_by_length(self.sentences, take(states, np.array(rows)), _lengths(documents))
        return encode_by_length(self.documents, states, _lengths(patients))


class FlatBigBird(NotesModel):
    """The mean of BigBird's pooled output for each document."""

    def __init__(self, bigbird: Any, outcomes: int, marks: Sequence[int]) -> None:
        super().__init__(bigbird.config.hidden_size, outcomes, marks)
        self.bigbird, self.dropout = bigbird, nn.Dropout(BIGBIRD_DROPOUT)

    def embed(self, patients: Sequence[Patient]) -> Tensor:
        device = self.head.weight.device
        documents = [np.concatenate([self.opening, *each, self.closing]) for patient in patients for each in patient]
        # The last block attends to all others, so padding matters. A document's own length alone decides it.
        rows_of_length = defaultdict(list)
        for row, document in enumerate(documents):
            steps = math.ceil(len(document) / BIGBIRD_LENGTH_STEP)
            rows_of_length[max(MIN_BIGBIRD_TOKENS, steps * BIGBIRD_LENGTH_STEP)].append(row)
        pooled = []
        for length, rows in rows_of_length.items():
            mask = np.arange(length) < _lengths([documents[row] for row in rows])[:, None]
            tokens = np.zeros(mask.shape, dtype=np.int64)
            tokens[mask] = np.concatenate([documents[row] for row in rows])
            inputs = torch.from_numpy(tokens).to(device), torch.from_numpy(mask).to(device, torch.float32)
            # transformers' sparse attention fails under autocast.
            with torch.autocast(device.type, enabled=False):
                pooled.append(self.bigbird(input_ids=inputs[0], attention_mask=inputs[1]).pooler_output)
        in_order = take(torch.cat(pooled), np.argsort(np.concatenate(list(rows_of_length.values()))))
        return self.dropout(torch.stack([part.mean(dim=0) for part in in_order.split(_lengths(patients).tolist())]))


def _lengths(sequences: Sequence[Any]) -> Array:
    return np.array([len(sequence) for sequence in sequences])


def htn(
    bert: Any, outcomes: int, marks: Sequence[int], layers: int = 1, pooling: str = "mean_max", positions: bool = True
) -> Hierarchy:
    """The hierarchical transformer network: a BERT under two transformer levels."""
    width = bert.config.hidden_size
    upper = [TransformerLevel(width, layers, pooling, positions) for _ in range(2)]
    return Hierarchy([BertLevel(bert), *upper], width, outcomes, marks)


def bertlstm(bert: Any, outcomes: int, marks: Sequence[int]) -> Hierarchy:
    """A BERT under two LSTM levels."""
    upper = [LstmLevel(bert.config.hidden_size, 200, attention=200), LstmLevel(400, 150, attention=100)]
    return Hierarchy([BertLevel(bert), *upper], 300, outcomes, marks)


def han(vectors: Tensor, rows: Tensor, outcomes: int, size: int) -> Hierarchy:
    """The hierarchical attention network: three LSTM levels on word vectors."""
    words = WordVectorLevel(vectors, rows, LstmLevel(vectors.shape[1], size, size, HAN_DROPOUT))
    upper = [LstmLevel(2 * size, size, attention, HAN_DROPOUT) for attention in (size, size // 2)]
    return Hierarchy([words, *upper], 2 * size, outcomes, marks=())


def bigbird(
    outcomes: int, marks: Sequence[int], vocab_size: int, hidden_size: int, mlp_size: int, layers: int, heads: int
) -> FlatBigBird:
    """A BigBird with random weights, which reads each document as one sequence."""
    from transformers import BigBirdConfig, BigBirdModel

    settings = {
        "vocab_size": vocab_size,
        "hidden_size": hidden_size,
        "intermediate_size": mlp_size,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "hidden_act": "gelu",
        "block_size": BLOCK,
        "num_random_blocks": RANDOM_BLOCKS,
    }
    return FlatBigBird(BigBirdModel(BigBirdConfig.from_dict(settings)), outcomes, marks)
