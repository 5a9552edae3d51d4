"""Fine-tuning, and stopping early in it and in pretraining."""

from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import norm, rankdata
from sklearn.metrics import roc_auc_score

from helpers.hospitals import event, hospital, stay
from helpers.models import CPU
from repbench.evaluation.prediction import feature_rows
from repbench.io.frames import write_frame
from repbench.io.timelines import write_timelines
from repbench.model.checkpoint import save_checkpoint
from repbench.model.finetune import FinetuningSpec
from repbench.model.network import initial_model
from repbench.model.pretrain import Pretraining
from repbench.model.settings import Architecture, Training
from repbench.studies.finetuned import finetuned_predictions
from repbench.tokens.apply import Window, tokenize_samples
from repbench.training.early_stopping import EarlyStopper
from repbench.training.job import TrainingJob
from repbench.training.resume import Saver, StoppedError
from repbench.training.trainer import Trainer

ARCHITECTURE = Architecture(16, 16, layers=1, heads=1, head_size=8, context=32)
TASKS = {"mortality": "binary", "peak_potassium": "regression", "imv": "binary"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """An early potassium says who dies, and what the later one is. Another event hides it from the last token."""
    values = np.random.default_rng(0).uniform(3, 6, 300).round(2)
    stays = (
        stay(
            n,
            *(event(1, "LAB//50971//mEq/L", value), event(2, "VITAL//1"), event(30, "LAB//50971//mEq/L", value + 1)),
            to="DIED" if value > 5 else "HOME",
        )
        for n, value in enumerate(values, 1)
    )
    splits = {n: "tuning" if n <= 60 else "held_out" for n in range(1, 121)}
    return hospital(tmp_path_factory.mktemp("data"), *stays, splits=splits)


@pytest.fixture(scope="module")
def spec(data, tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("files"), data.fit(fused=True)
    tables = tokenize_samples(tokenizer, data.sample_events(), Window(32))
    write_timelines(tables, tokenizer.vocabulary.layout, folder / "samples.arrow", "test")
    write_frame(data.labelled().labels, folder / "labels.parquet", "labels", "test")
    files = str(folder / "samples.arrow"), str(folder / "labels.parquet")
    return FinetuningSpec(*files, TASKS, None, {"architecture": asdict(ARCHITECTURE)}, 4, most_epochs=4, patience=3)


def tuned(spec, rate=0.01, saver=None):
    task = spec.build(rate, 0, CPU)
    Trainer(task).train(saver)
    return task


def test_the_targets_are_training_ranks_and_hold_no_held_out_label(data, spec):
    assert spec.targets.outcomes == ["mortality", "peak_potassium"]
    assert np.isnan(spec.targets.values[spec.timelines.rows_in("held_out")]).all()
    labels, train = data.labels("peak_potassium"), spec.timelines.rows_in("train")
    values = [labels[admission] for admission in spec.timelines.keys["admission_id"].to_numpy()[train]]
    expected = norm.ppf((rankdata(values) - 0.5) / len(values))
    np.testing.assert_allclose(spec.targets.values[train, 1], expected, atol=0.03)


def test_the_whole_model_learns_and_predicts_in_the_labels_units(data, spec):
    task, start = tuned(spec), spec.build(0.01, 0, CPU).model.state_dict()
    assert not [name for name, weight in task.model.state_dict().items() if torch.equal(weight, start[name])]
    outputs = task.outputs(list(range(len(spec.timelines)))).numpy().T
    rows, labels = feature_rows(pl.Series(spec.timelines.ids), data.samples), data.labelled().labels
    predicted = finetuned_predictions(
        dict(zip(spec.targets.outcomes, outputs, strict=True)), rows, labels, TASKS, {"imv": "nobody had it"}
    )
    deaths, peaks = (predicted.predictions.filter(outcome=name) for name in spec.targets.outcomes)
    assert len(deaths) == 60
    assert roc_auc_score(deaths["label"], deaths["prediction"]) > 0.95
    assert (peaks["label"] - peaks["prediction"]).abs().mean() < 0.3
    assert predicted.probes["note"].to_list() == [None, None, "nobody had it"]


def test_it_starts_from_the_checkpoint_or_from_the_weights_that_pretraining_started_from(spec, tmp_path):
    layout = spec.timelines.layout
    save_checkpoint(initial_model(ARCHITECTURE, layout, seed=7), tmp_path / "checkpoint", "test")
    pretrained = replace(spec, checkpoint=str(tmp_path / "checkpoint"))
    for each, seed in ((pretrained, 7), (spec, 0)):
        expected = initial_model(ARCHITECTURE, layout, seed).state_dict()
        torch.testing.assert_close(each.build(0.01, 0, CPU).model.events.state_dict(), expected)
    assert pretrained.identity() != spec.identity()


def test_a_stopped_finetuning_goes_on_to_the_same_weights(spec, tmp_path):
    saver, task = Saver(tmp_path, "same", 60, "test"), spec.build(0.01, 0, CPU)
    task.before_step = lambda step, ranks: setattr(saver, "must_stop", step == 30)
    with pytest.raises(StoppedError, match="after step 31"):
        Trainer(task).train(saver)
    resumed, whole = tuned(spec, saver=Saver(tmp_path, "same", 60, "test")), tuned(spec)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert resumed.evaluate() == whole.evaluate()


@pytest.mark.workflow
def test_two_ranks_tune_and_stop_as_one_does(spec, tmp_path):
    brief = replace(spec, per_step=15, most_epochs=1)
    job = TrainingJob(brief, 0.001, 0, "code", "test", str(tmp_path / "resume"), 60, str(tmp_path / "log"))
    two, one = job.run([CPU, CPU]), tuned(brief, 0.001)
    assert two.stopper.losses == pytest.approx(one.stopper.losses, rel=1e-4)


def test_the_weights_of_the_lowest_loss_come_back_once_patience_runs_out():
    model = torch.nn.Linear(1, 1)
    stopper, stopped = EarlyStopper(model, patience=2), []
    for number, loss in enumerate([3.0, 4.0, 1.0, 1.0, 2.0]):
        model.bias.data.fill_(number)
        stopper.check(loss, is_last=False)
        stopped.append(stopper.has_stopped)
    assert (stopped, model.bias.item()) == ([False] * 4 + [True], 2)


def test_pretraining_that_overfits_stops_early_with_its_best_weights(tmp_path):
    rng = np.random.default_rng(0)
    stays = (stay(n, *(event(hour, f"LAB//{rng.integers(6)}") for hour in range(1, 15))) for n in range(1, 9))
    noise = hospital(tmp_path, *stays, splits=dict.fromkeys(range(1, 5), "tuning"))
    training = Training(ARCHITECTURE, "windowed", "adamw", 2, 1, 0, epochs=200, patience=3, checks_per_epoch=1)

    def trained():
        task = Pretraining(noise.timelines(noise.fit()), training, 0.02, 0, CPU)
        Trainer(task).train(Saver(tmp_path / "resume", "same", 60, "test"))
        return task

    task = trained()
    result, losses = task.evaluate(), task.stopper.losses
    # Four admissions of two windows each make four steps.
    assert result["steps"] == 4 * len(losses) < task.max_steps
    assert result["tuning_loss"] == pytest.approx(min(losses))
    assert losses[-4] == min(losses)
    assert trained().evaluate() == result
