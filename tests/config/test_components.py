"""Each kind of component is added as one class or function and one line in a dict, and then named by an arm."""

import json
import os
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, MistralForCausalLM

from helpers.hospitals import ROOT, event, hospital, plan, spelled, stay
from helpers.models import CPU, pretrain
from helpers.workflow import SMALL, environment, jobs_to_run, snakemake, succeeded
from repbench.config.arms import BINNING_RULES
from repbench.config.components import BACKBONES, ENCODERS, OBJECTIVES, Encoder
from repbench.config.time_encodings import DAY, HOUR, MINUTE, TIME_ENCODINGS, TimeEncoding
from repbench.errors import RepbenchError
from repbench.model.backbones import Llama
from repbench.model.batching import Batch
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.model.encoders import XVal
from repbench.model.network import initial_model
from repbench.model.objectives import Objective
from repbench.model.settings import Training
from repbench.pipeline.fingerprints import sources_of
from repbench.tokens.tokenizer import Tokenizer

LAB = "LAB//1"
HOURS, VALUES = (0.5, 2, 2, 5, 40), (0, 1, 2, 3, 40)


def equal_width(values, counts, bins):
    return np.linspace(values[0], values[-1], bins + 1)[1:-1]


class SignOnly(XVal):
    def embed(self, embeddings, tokens, values):
        return super().embed(embeddings, tokens, values.sign())


class HoursLeft(Objective):
    """Like a forecast, it has a head of its own, and targets from the sequence's future."""

    terms = ("hours_left",)

    def __init__(self, layout, hidden_size):
        super().__init__(layout, hidden_size)
        self.head = torch.nn.Linear(hidden_size, 1)

    def forward(self, model, hidden, batch):
        hours = np.concatenate([(each.minutes[-1] - each.minutes) / 60 for each in batch.sequences])
        return (self.head(hidden)[:, 0] - hidden.new_tensor(hours)).square().sum()[None]

    def target_counts(self, model, batch):
        return batch.tokens.new_tensor([len(batch.tokens)])


class Mistral(Llama):
    stock_class = MistralForCausalLM


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    events = [event(hours, LAB, value, normal=(1, 3)) for hours, value in zip(HOURS, VALUES, strict=True)]
    return hospital(tmp_path_factory.mktemp("data"), stay(1, *events), stay(2, *events), splits={2: "tuning"})


def from_settings(data, **arm):
    """An arm's tokenizer, timelines and training, by the way that the workflow takes."""
    planned = plan(size="tiny", arms={"new": {"budget": {"epochs": 5}, **arm}})
    tokenizer = data.fit(planned.tokenizations[planned.tokenization_of("new")])
    return tokenizer, data.timelines(tokenizer), Training.from_dict(planned.training("new"))


def reopened(model, folder):
    save_checkpoint(model, folder / "checkpoint", "test")
    return load_checkpoint(folder / "checkpoint")


def test_a_new_binning_rule(data, monkeypatch, tmp_path):
    monkeypatch.setitem(BINNING_RULES, "equal_width", f"{__name__}:equal_width")
    tokenizer, timelines, _ = from_settings(data, binning="equal_width", bins=4, fused=True, time="order")
    assert (tokenizer.spec.name, tokenizer.breakpoints[LAB]) == ("bins4-fused-by_equal_width", [10, 20, 30])
    assert spelled(tokenizer, timelines[1])[-7:-2] == [f"{LAB}[Q0]"] * 4 + [f"{LAB}[Q3]"]
    tokenizer.save(tmp_path / "tokenizer.json", "test")
    assert Tokenizer.load(tmp_path / "tokenizer.json") == tokenizer


def test_anchored_bins_follow_the_rule_within_each_range(data):
    tokenizer, *_ = from_settings(data, binning=f"{__name__}:equal_width", bins=6, anchoring=[1, 4, 1])
    assert tokenizer.breakpoints[LAB] == pytest.approx([1, 1.5, 2, 2.5, 3])


def test_a_users_binning_rule_is_used_and_fingerprinted_and_only_fitting_needs_it(data, monkeypatch, tmp_path):
    module = tmp_path / "users_bins.py"
    module.write_text("def fixed(values, counts, bins):\n    return [2.5]\n")
    monkeypatch.syspath_prepend(tmp_path)
    arm = {"binning": "users_bins:fixed", "bins": 2, "time": "order"}
    tokenizer, timelines, _ = from_settings(data, **arm)
    assert spelled(tokenizer, timelines[1])[-11:-2:2] == ["[Q0]"] * 3 + ["[Q1]"] * 2
    before = plan(arms={"new": arm}).user_code["users_bins:fixed"]
    module.write_text(module.read_text().replace("2.5", "3.5"))
    assert plan(arms={"new": arm}).user_code["users_bins:fixed"] != before

    tokenizer.save(tmp_path / "tokenizer.json", "test")
    module.unlink()
    monkeypatch.delitem(sys.modules, "users_bins")
    np.testing.assert_equal(data.timelines(Tokenizer.load(tmp_path / "tokenizer.json"))[1], timelines[1])
    with pytest.raises(RepbenchError, match="binning rule users_bins:fixed: Python finds no source"):
        plan(arms={"new": arm})


@pytest.mark.workflow
def test_an_edit_to_a_users_binning_rule_fits_its_tokenizer_again_and_no_other(tmp_path, monkeypatch):
    module = tmp_path / "users_bins.py"
    module.write_text("def fixed(values, counts, bins):\n    return [2.5]\n")
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(tmp_path)])}
    monkeypatch.setattr("helpers.workflow.environment", lambda root: environment(root) | paths)
    config = {**SMALL, "arms": "{new: {binning: 'users_bins:fixed', bins: 2}}"}
    names = "bins2-unfused-by_users_bins.fixed-tt", "bins10-unfused-tt"
    targets = [f"results/vocab/{name}/tokenizer.json" for name in names]
    succeeded(snakemake(tmp_path, *targets, **config))
    assert {tuple(points) for points in Tokenizer.load(tmp_path / targets[0]).breakpoints.values()} == {(2.5,)}
    module.write_text(module.read_text().replace("2.5", "3.5"))
    assert jobs_to_run(tmp_path, *targets, **config) == {"vocabulary": 1}


@pytest.mark.parametrize(
    ("breakpoints", "message"),
    [([1, 2], "must give 3 finite"), ([1, 2, np.nan], "must give 3 finite"), ([1, 3, 2], "do not ascend")],
)
def test_bad_breakpoints_are_refused(data, monkeypatch, breakpoints, message):
    monkeypatch.setitem(globals(), "equal_width", lambda *_: breakpoints)
    with pytest.raises(RepbenchError, match=f"binning rule {__name__}:equal_width .*{message}"):
        from_settings(data, binning=f"{__name__}:equal_width", bins=4)


def test_a_new_time_encoding(data, monkeypatch, tmp_path):
    coarse = TimeEncoding(gaps={"hours": HOUR, "days": DAY}, positions=lambda minutes: np.log1p(minutes))
    monkeypatch.setitem(TIME_ENCODINGS, "coarse", coarse)
    tokenizer, timelines, training = from_settings(data, time="coarse", bins=2, fused=True)
    assert tokenizer.spec.name == "bins2-fused-tt_coarse"
    names = [name.partition("[Q")[0] for name in spelled(tokenizer, timelines[1])]
    # The first gap, of half an hour, is too short for either token.
    assert names[8:-2] == [LAB, "[GAP hours]", LAB, LAB, "[GAP hours]", LAB, "[GAP days]", LAB, "[GAP days]"]
    model = reopened(pretrain(timelines, training, 0.01, 0, CPU).model, tmp_path)
    batch = Batch.from_sequences([timelines[1]], model.architecture.time, CPU)
    assert batch.positions[[8, -1]].tolist() == pytest.approx(np.log([31, 6001]))


@pytest.mark.parametrize("gaps", [{"1m": MINUTE}, {"1d": DAY, "1h": HOUR}])
def test_gaps_that_could_overflow_the_context_or_are_out_of_order_are_refused(gaps):
    with pytest.raises(ValueError, match="must ascend, from 5 minutes"):
        TimeEncoding(gaps)


def test_a_new_value_encoder(data, monkeypatch):
    monkeypatch.setitem(ENCODERS, "sign", Encoder(f"{__name__}:SignOnly", reads="z_scores"))
    tokenizer, timelines, training = from_settings(data, encoder="sign")
    assert tokenizer.spec.name == "xval-tt"
    trained, sequence = pretrain(timelines, training, 0.01, 0, CPU), timelines[1]
    assert trained.curve[-1]["loss"] < trained.curve[0]["loss"]
    given, doubled, negated = (
        trained.model.hidden_states(Batch.from_sequences([sequence._replace(values=values)], "order", CPU))
        for values in (sequence.values, 2 * sequence.values, -sequence.values)
    )
    assert torch.equal(given, doubled)
    assert not torch.equal(given, negated)


def test_a_new_objective(data, monkeypatch, tmp_path):
    monkeypatch.setitem(OBJECTIVES, "hours_left", f"{__name__}:HoursLeft")
    _, timelines, training = from_settings(data, objective="hours_left")
    trained, untrained = (
        pretrain(timelines, training, 0.01, 0, CPU),
        initial_model(training.architecture, timelines.layout, 0),
    )

    def squared_error(model, row):
        predicted = model.objective.head(model.hidden_states(Batch.from_sequences([timelines[row]], "order", CPU)))
        return np.mean((predicted.detach().numpy()[:, 0] - (100 - timelines[row].minutes / 60)) ** 2)

    assert trained.curve[0]["loss"] == pytest.approx(squared_error(untrained, 0))
    assert trained.summary["tuning_loss"] == pytest.approx(squared_error(reopened(trained.model, tmp_path), 1))
    assert trained.summary["tuning_loss"] < trained.curve[0]["loss"]
    assert not torch.equal(trained.model.objective.head.weight, untrained.objective.head.weight)
    assert trained.summary["tuning_token_loss"] is None


def test_a_new_backbone(data, monkeypatch, tmp_path):
    monkeypatch.setitem(BACKBONES, "mistral", f"{__name__}:Mistral")
    _, timelines, training = from_settings(data, backbone="mistral")
    trained = pretrain(timelines, training, 0.01, 0, CPU)
    assert trained.curve[-1]["loss"] < trained.curve[0]["loss"]
    batch = Batch.from_sequences([timelines[1]], "order", CPU)
    ours = reopened(trained.model, tmp_path).hidden_states(batch)
    stock = AutoModelForCausalLM.from_pretrained(tmp_path / "checkpoint")
    assert type(stock) is MistralForCausalLM
    torch.testing.assert_close(ours, stock.model(batch.tokens[None]).last_hidden_state[0], atol=1e-4, rtol=1e-4)
    monkeypatch.delitem(BACKBONES, "mistral")
    with pytest.raises(RepbenchError, match="has no backbone 'mistral'"):
        load_checkpoint(tmp_path / "checkpoint")


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"binning": "quantiles"}, "binning: there is no binning rule 'quantiles'. Did you mean quantile.* module:fun"),
        ({"time": "token"}, "time: there is no time encoding 'token'. Did you mean tokens"),
        ({"encoder": "sof"}, "encoder: there is no encoder 'sof'. Did you mean soft.* module:Class"),
        (
            {"objective": "mine:Mine"},
            "objective: there is no objective 'mine:Mine'. Choose from: both, forecast, next_token",
        ),
        ({"backbone": "lama"}, "backbone: there is no backbone 'lama'. Did you mean llama"),
        ({"encoder": "xval", "binning": "mine:rule"}, "has no bins. Remove bins, binning"),
    ],
)
def test_a_wrong_name_is_refused_before_any_job(arm, message):
    with pytest.raises(RepbenchError, match=message):
        plan(arms={"new": arm})


def test_the_defaults_add_no_key_to_a_stored_tokenizer_or_checkpoint(data, tmp_path):
    """These are the keys that version 1 of a checkpoint and version 2 of a tokenizer have always had."""
    tokenizer, timelines, training = from_settings(data, time="rope")
    assert " ".join(tokenizer.spec.as_dict()) == "values bins anchoring fused time_tokens cohort families code_map"
    model = initial_model(training.architecture, timelines.layout, 0)
    assert reopened(model, tmp_path).architecture == training.architecture
    stored = json.loads((tmp_path / "checkpoint" / "repbench.json").read_text())["architecture"]
    sizes = {"hidden_size", "mlp_size", "layers", "heads", "head_size", "context", "tied_embeddings"}
    assert set(stored) == sizes | {"encoder", "encoder_code", "minute_positions", "minutes_per_position"}
    assert stored["minute_positions"] is True
    assert not (tmp_path / "checkpoint" / "objective.safetensors").exists()


def test_a_listed_module_is_in_the_fingerprint_of_the_jobs_that_can_run_it_and_of_no_other():
    training, fitting = (set(sources_of(ROOT / f"workflow/scripts/{name}.py")) for name in ("train", "vocabulary"))
    listed = [*BACKBONES.values(), *OBJECTIVES.values(), *(encoder.import_path for encoder in ENCODERS.values())]
    assert {path.partition(":")[0] for path in listed} <= training
    assert not [name for name in fitting if name.startswith("repbench.model")]
    assert not [name for name in training if name.startswith(("repbench.tokens", "repbench.config.arms"))]
