"""Fused soft bins, xVal by code, other RoPE units, a user's encoder, pooling and few-shot labels."""

import math

import numpy as np
import polars as pl
import pytest
import torch

from helpers.hospitals import event, hospital, plan, spelled, stay
from repbench.errors import RepbenchError
from repbench.io.timelines import Layout, Timeline, Timelines
from repbench.model.batching import Batch
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.model.encoders import XValByCode
from repbench.model.extract import hidden_states
from repbench.model.network import initial_model
from repbench.model.settings import Architecture
from repbench.studies.probing import few_labels

CPU, NAN = torch.device("cpu"), math.nan
NUMERIC = Layout(10, first_value_token=5, value_tokens=1)
OWN_ENCODER = """
from repbench.model.encoders import XVal

class Squashed(XVal):
    def embed(self, embeddings, tokens, values):
        return super().embed(embeddings, tokens, values.tanh())
"""


def model_of(layout, **changes):
    return initial_model(Architecture(8, 16, layers=1, heads=2, head_size=4, context=256, **changes), layout, 0)


def batch_of(*sequences, minutes=None):
    timelines = [Timeline(np.int32(t), np.float32(v), np.int32(minutes or [0] * len(t))) for t, v in sequences]
    return Batch.of(timelines, bool(minutes), CPU)


def test_a_fused_soft_value_mixes_with_its_own_codes_next_lower_bin(tmp_path):
    """The breakpoints are 2, 2 and 6, so no value is in bin 1."""
    training = stay(1, *(event(1, "LAB//1", value) for value in (0, 2, 2, 6, 9)))
    data = hospital(tmp_path, training, stay(2, *(event(1, "LAB//1", v) for v in (1, 3, 7))), splits={2: "tuning"})
    tokenizer = data.fit(bins=4, fused=True, time_tokens=False)
    timeline, names = data.timelines(tokenizer).full(1), tokenizer.vocabulary.names
    assert spelled(tokenizer, timeline)[-5:-2] == ["LAB//1[Q0]", "LAB//1[Q2]", "LAB//1[Q3]"]
    encoder, batch = model_of(tokenizer.vocabulary.layout, encoder="soft").encoder, Batch.of([timeline], False, CPU)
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


def test_xval_by_code_by_hand():
    encoder, table = XValByCode(NUMERIC, 1), torch.nn.Embedding.from_pretrained(torch.ones(10, 1))
    encoder.directions.weight.data, encoder.offset.data = torch.arange(10.0)[:, None], torch.tensor([100.0])
    batch = batch_of(([7, 5, 9, 5, 8], [NAN, 2, NAN, -1, NAN]), ([5], [3]))
    # The last [NUM] opens a sequence, so the 8 before it is not its code.
    assert encoder.inputs(table, batch)[:, 0].tolist() == [1, 100 + 2 * 8, 1, 100 - 10, 1, 100 + 3]


def test_positions_in_hours_are_minutes_over_sixty():
    sequence, hours = ([6, 7, 8, 9], [NAN] * 4), [0, 1, 1, 24]
    by_minute, by_hour = model_of(NUMERIC), model_of(NUMERIC, minutes_per_position=60)
    expected = by_minute.hidden_states(batch_of(sequence, minutes=hours))
    in_minutes = batch_of(sequence, minutes=[60 * hour for hour in hours])
    assert torch.equal(by_hour.hidden_states(in_minutes), expected)
    assert not torch.equal(by_minute.hidden_states(in_minutes), expected)


def test_a_users_encoder_is_used_saved_and_fingerprinted(tmp_path, monkeypatch):
    def planned(folder, source):
        folder.mkdir()
        (folder / "my_encoders.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        return plan(arms={"mine": {"encoder": "my_encoders:Squashed", "reads": "z_scores"}})

    edited, first = planned(tmp_path / "a", OWN_ENCODER.replace("tanh", "sin")), planned(tmp_path / "b", OWN_ENCODER)
    assert first.training("mine") != edited.training("mine")
    assert first.tokenization_of("mine") == first.tokenization_of("xval_tt")
    save_checkpoint(model_of(NUMERIC, encoder="my_encoders:Squashed"), tmp_path / "it", "synthetic")
    ours = load_checkpoint(tmp_path / "it").hidden_states(batch_of(([7, 5], [NAN, 2])))
    torch.testing.assert_close(
        ours, model_of(NUMERIC, encoder="xval").hidden_states(batch_of(([7, 5], [NAN, math.tanh(2)])))
    )


@pytest.mark.parametrize(
    ("name", "message"), [("json:loads", "no subclass"), ("no_such_module:It", "can't be imported")]
)
def test_an_import_path_must_lead_to_an_encoder(name, message):
    with pytest.raises(RepbenchError, match=message):
        model_of(NUMERIC, encoder=name)


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_pooling_is_over_one_admissions_early_tokens(simulated, pooling):
    tokenizer = simulated.fit()
    few = Timelines([simulated.tokenized(tokenizer, context=256)[0][0].slice(0, 4)], tokenizer.vocabulary.layout)
    model = model_of(few.layout)
    for row, state in enumerate(hidden_states(model, few, CPU, pooling)["state"].to_pylist()):
        alone = model.hidden_states(Batch.of([few.early(row)], False, CPU)).detach().numpy()
        assert state == pytest.approx(getattr(alone, pooling)(axis=0), abs=1e-5)


def test_few_shots_take_so_many_of_each_class_and_no_tuning_label():
    ids, splits = np.arange(200), np.repeat(["train", "tuning", "held_out"], [100, 40, 60])
    admissions = pl.DataFrame({"admission_id": ids, "split": splits})
    values = {"death": np.float64(ids % 20 == 0), "stay": np.float64(ids)}
    labels = pl.concat(
        pl.DataFrame({"admission_id": ids, "outcome": name, "value": own}) for name, own in values.items()
    )
    two, eight, other = (
        few_labels(labels, admissions, {"death": "binary", "stay": "regression"}, shots, [draw]).join(
            admissions, on="admission_id"
        )
        for shots, draw in ((2, 0), (8, 0), (8, 1))
    )
    assert set(two.rows()) < set(eight.rows()) != set(other.rows())
    assert dict(eight.group_by("split").len().rows()) == {"train": 5 + 8 + 16, "held_out": 120}
    assert eight.filter(split="train", outcome="death")["value"].sum() == 5
