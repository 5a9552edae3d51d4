"""The value encoders against sums worked by hand, and a user's encoder."""

import math

import pytest
import torch

from helpers.hospitals import event, hospital, plan, spelled, stay
from helpers.models import BINNED, CPU, FUSED, NAN, NUMERIC, SCORED, batch_of, small_model
from repbench.errors import RepbenchError
from repbench.model.batching import Batch
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.model.encoders import AffineXVal, Soft, XVal, XValByCode

USERS_ENCODER = """
from repbench.model.encoders import XVal

class Squashed(XVal):
    def embed(self, embeddings, tokens, values):
        return super().embed(embeddings, tokens, values.tanh())
"""


def test_soft_inputs_and_targets_by_hand():
    soft = Soft(BINNED, hidden_size=1)
    soft.bins.weight.data = torch.tensor([[10.0], [20], [40], [80]])
    tokens, values = torch.tensor([4, 5, 6, 7, 8, 9]), torch.tensor([NAN, 1, 0, 0.25, 1, NAN])
    assert soft.embed(-torch.ones(6, 1), tokens, values)[:, 0].tolist() == [-1, 10, 10, 25, 80, -1]
    targets, weights = soft.targets(tokens, values)
    assert torch.zeros(6, 10).scatter_add(1, targets, weights)[:, 4:].tolist() == [
        [1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0.75, 0.25, 0, 0],
        [0, 0, 0, 0, 1, 0],
        [0, 0, 0, 0, 0, 1],
    ]


def test_a_fused_soft_value_mixes_with_its_own_codes_next_lower_bin(tmp_path):
    """The breakpoints are 2, 2 and 6, so no value is in bin 1."""
    training = stay(1, *(event(1, "LAB//1", value) for value in (0, 2, 2, 6, 9)))
    data = hospital(tmp_path, training, stay(2, *(event(1, "LAB//1", v) for v in (1, 3, 7))), splits={2: "tuning"})
    tokenizer = data.fit(bins=4, fused=True, time_tokens=False)
    sequence, names = data.timelines(tokenizer)[1], tokenizer.vocabulary.names
    assert spelled(tokenizer, sequence)[-5:-2] == ["LAB//1[Q0]", "LAB//1[Q2]", "LAB//1[Q3]"]
    encoder, batch = (
        small_model(tokenizer.vocabulary.layout, encoder="soft").encoder,
        Batch.from_sequences([sequence], "order", CPU),
    )
    one_hot = torch.nn.Embedding.from_pretrained(torch.eye(len(names)))
    mixes = [
        {names[n]: weight for n, weight in enumerate(row) if weight} for row in encoder.inputs(one_hot, batch).tolist()
    ]
    assert mixes[-5:-2] == [{"LAB//1[Q0]": 1}, {"LAB//1[Q0]": 0.75, "LAB//1[Q2]": 0.25}, {"LAB//1[Q3]": 1}]
    assert mixes[0] == {"[START]": 1}
    targets, weights = encoder.targets(batch.tokens, batch.values)
    assert torch.equal(
        torch.zeros(len(targets), len(names)).scatter_add(1, targets, weights), encoder.inputs(one_hot, batch)
    )


@pytest.mark.parametrize(("kind", "embedded"), [(XVal, [3, -6, 0, 3]), (AffineXVal, [3, 94, 100, 3])])
def test_xval_inputs_and_loss_by_hand(kind, embedded):
    encoder = kind(NUMERIC, hidden_size=1)
    for name, parameter in encoder.named_parameters():
        parameter.data.fill_({"head.weight": 2, "head.bias": 1, "offset": 100}[name])
    tokens, values = torch.tensor([9, 5, 5, 5]), torch.tensor([NAN, -2, 0, NAN])
    assert encoder.embed(torch.full((4, 1), 3.0), tokens, values)[:, 0].tolist() == embedded
    assert encoder.value_loss(torch.tensor([[7.0], [1], [2], [7]]), tokens, values) == (3 + 2) ** 2 + (5 - 0) ** 2


def test_xval_predicts_z_from_the_token_before():
    model = small_model(NUMERIC, encoder="xval")
    batch = batch_of(([2, 9, 5, 3], [NAN, NAN, 1.5, NAN]))
    predicted = model.encoder.head(model.hidden_states(batch)[1])[0]
    torch.testing.assert_close(model(batch)[1], (predicted - 1.5) ** 2)
    assert model.target_counts(batch).tolist() == [3, 1]


def test_xval_by_code_by_hand():
    encoder, table = XValByCode(NUMERIC, 1), torch.nn.Embedding.from_pretrained(torch.ones(10, 1))
    encoder.directions.weight.data, encoder.offset.data = torch.arange(10.0)[:, None], torch.tensor([100.0])
    batch = batch_of(([7, 5, 9, 5, 8], [NAN, 2, NAN, -1, NAN]), ([5], [3]))
    # The last [NUM] opens a sequence, so the 8 before it is not its code.
    assert encoder.inputs(table, batch)[:, 0].tolist() == [1, 100 + 2 * 8, 1, 100 - 10, 1, 100 + 3]


def test_a_users_encoder_is_used_saved_and_fingerprinted(tmp_path, monkeypatch):
    def planned(folder, source):
        folder.mkdir()
        (folder / "my_encoders.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        return plan(arms={"mine": {"encoder": "my_encoders:Squashed", "reads": "z_scores"}})

    edited, first = (
        planned(tmp_path / "a", USERS_ENCODER.replace("tanh", "sin")),
        planned(tmp_path / "b", USERS_ENCODER),
    )
    assert first.training("mine") != edited.training("mine")
    assert first.tokenization_of("mine") == first.tokenization_of("xval_tt")
    save_checkpoint(small_model(NUMERIC, encoder="my_encoders:Squashed"), tmp_path / "it", "synthetic")
    ours = load_checkpoint(tmp_path / "it").hidden_states(batch_of(([7, 5], [NAN, 2])))
    torch.testing.assert_close(
        ours, small_model(NUMERIC, encoder="xval").hidden_states(batch_of(([7, 5], [NAN, math.tanh(2)])))
    )


@pytest.mark.parametrize(
    ("name", "message"), [("json:loads", "no subclass"), ("no_such_module:It", "can't be imported")]
)
def test_an_import_path_must_lead_to_an_encoder(name, message):
    with pytest.raises(RepbenchError, match=message):
        small_model(NUMERIC, encoder=name)


def test_a_piecewise_value_adds_up_the_bins_below_it_and_has_no_jump_between_inner_bins():
    model = small_model(FUSED, encoder="piecewise")
    table = model.backbone.stock.get_input_embeddings()
    # The second code is token 10, and its bins are 11 to 14.
    inputs = model.encoder.inputs(table, batch_of(([10, 11, 13, 12, 13], [NAN, 1, 0.25, 1, 0])))
    rows = table.weight
    expected = [rows[10], rows[10] + rows[11], rows[10:13].sum(dim=0) + rows[13] / 4]
    torch.testing.assert_close(inputs[:3], torch.stack(expected))
    torch.testing.assert_close(inputs[3], inputs[4])


def test_a_direction_both_carries_a_value_in_and_reads_the_next_one_out():
    model, batch = small_model(SCORED, encoder="direction"), batch_of(([6, 7, 8], [-2, NAN, 0.5]))
    table, directions = model.backbone.stock.get_input_embeddings(), model.encoder.directions.weight
    expected = table.weight[6:9] + torch.tensor([[-2], [0], [0.5]]) * directions[6:9]
    torch.testing.assert_close(model.encoder.inputs(table, batch), expected)
    torch.testing.assert_close(model(batch)[1], (model.hidden_states(batch)[1] @ directions[8] - 0.5) ** 2)
    assert model.target_counts(batch).tolist() == [2, 1]
