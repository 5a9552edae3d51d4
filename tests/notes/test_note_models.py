"""The models of notes, against the paper's counts and against plain ways to compute the same."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from helpers.note_models import MARKS, SMALL, built, patients
from repbench.config.notes import NotesSize
from repbench.notes import buckets, models
from repbench.notes.levels import LstmLevel, sinusoids
from repbench.notes.parameters import bert_of_size, parameter_table


def test_the_four_published_parameter_counts():
    paper = NotesSize()
    flat = paper.bigbird.model_dump(exclude={"tokens", "least_vocab_size"})
    with torch.device("meta"):
        counted = [
            models.htn(bert_of_size("tiny"), 1, MARKS),
            models.bertlstm(bert_of_size("tiny"), 1, MARKS),
            models.han(torch.empty(1000, 50), torch.arange(9), 1, paper.han_size),
            models.bigbird(1, MARKS, paper.bigbird.least_vocab_size, **flat),
        ]
    assert [model.parameter_count() for model in counted] == [5_637_889, 5_684_421, 5_619_301, 127_469_569]


def test_the_tiny_column_and_the_two_layer_row_of_table_a3():
    table = parameter_table()
    assert (table.filter(bert="tiny")["parameters"] / 1e6).round(1).to_list() == [5.6, 6.8, 9.2, 11.6, 13.9]
    assert (table.filter(layers=2)["parameters"] / 1e6).round(1).to_list() == [6.8, 16.7, 42.4, 55.0, 133.9]


@pytest.mark.parametrize("name", SMALL)
@torch.no_grad()
def test_a_prediction_depends_on_neither_padding_nor_the_rest_of_the_batch(name, monkeypatch):
    model, batch = built(name), patients(5)
    batch.append([batch[0][0], batch[1][0][:1] * 2])
    monkeypatch.setitem(buckets.PADDING_PER_BUCKET, "cpu", 0)
    alone = torch.cat([model([patient]) for patient in batch])
    assert torch.pdist(alone).min() > 1e-4
    torch.testing.assert_close(model(batch), alone)
    monkeypatch.setitem(buckets.PADDING_PER_BUCKET, "cpu", 10**9)
    monkeypatch.setitem(buckets.PLACES_PER_BUCKET, "cpu", 10**9)
    torch.testing.assert_close(model(batch[::-1]), alone.flip(0))


def test_htn_and_its_gradients_equal_a_plain_loop_over_stock_modules():
    model, (patient,) = built("htn mean_max"), patients(1, seed=3)
    patient[0].append(patient[0][0])

    def level(own, vectors):
        states = (torch.stack(vectors) + sinusoids(len(vectors), 16, torch.device("cpu")))[None]
        for layer in own.layers:
            states = layer(states)
        return own.dense(torch.cat([states[0].mean(dim=0), states[0].max(dim=0).values])).tanh()

    def sentence(tokens):
        return model.words.bert(torch.tensor([[MARKS[0], *tokens, MARKS[1]]])).pooler_output[0]

    documents = [level(model.sentences, [sentence(each) for each in document]) for document in patient]
    expected, found = model.head(level(model.documents, documents)), model([patient])[0]
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(logits.sum(), list(model.parameters())) for logits in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_positions_by_hand():
    expected = [[0, 1, 0, 1], [np.sin(1), np.cos(1), np.sin(0.01), np.cos(0.01)]]
    np.testing.assert_allclose(sinusoids(2, 4, torch.device("cpu")), expected, atol=1e-6)


@pytest.mark.parametrize("positions", [True, False])
@torch.no_grad()
def test_only_positions_let_htn_see_the_order_of_documents(positions):
    model, patient = built("htn mean_max"), [each[0] for each in patients(3)]
    model.documents.positions = positions
    assert torch.allclose(model([patient]), model([patient[::-1]]), atol=1e-5) != positions


@torch.no_grad()
def test_the_lstm_level_equals_torchs_bidirectional_lstm_on_packed_sequences():
    level, stock = LstmLevel(3, 4, attention=5), nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    backwards = {f"{name}_reverse": weight for name, weight in level.backwards.state_dict().items()}
    stock.load_state_dict(level.forwards.state_dict() | backwards)
    inputs, lengths = torch.randn(3, 6, 3), torch.tensor([6, 4, 1])
    states = pad_packed_sequence(stock(pack_padded_sequence(inputs, lengths, batch_first=True))[0], batch_first=True)[0]
    expected = [level.score(own[:n])[:, 0].softmax(dim=0) @ own[:n] for own, n in zip(states, lengths, strict=True)]
    torch.testing.assert_close(level(inputs, torch.arange(6) < lengths[:, None]), torch.stack(expected))


def test_bigbird_stays_sparse_after_a_short_note():
    model = built("bigbird")
    model([[[np.array([5], dtype=np.int32)]]])
    assert model.bigbird.attention_type == "block_sparse"


@pytest.mark.parametrize("name", ["htn mean_max", "bertlstm", "han", "bigbird"])
def test_bfloat16_autocast_is_close_to_float32(name):
    model, batch = built(name), patients(2)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        found = model(batch)
    torch.testing.assert_close(found, model(batch), atol=0.1, rtol=0)
