"""Learning, early stopping, resuming, several ranks and checkpoints."""

import json
import os
import signal
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, roc_auc_score

from helpers.notes import prepare, simulate, small_bert, table_of
from repbench.errors import DivergedError, RepbenchError
from repbench.notes import corpus
from repbench.notes.checkpoint import load_checkpoint
from repbench.notes.examples import Reading
from repbench.notes.predictions import align_thresholds, outcome_table, prediction_table, threshold_table
from repbench.notes.search import CANNOT_CHOOSE, chosen_value, finish_search
from repbench.notes.tfidf import fit_tfidf, tfidf_features
from repbench.notes.training import NotesSpec, Schedule, train_and_predict, trial_loss
from repbench.notes.word_vectors import learn_vectors
from repbench.training.job import TrainingJob
from repbench.training.resume import StoppedError
from repbench.training.trainer import Trainer

CPU = torch.device("cpu")
READING = Reading(22, 50, 64, segment_hours=2)
SCHEDULE = Schedule(0.001, 8, 10_000, most_epochs=2, patience=3, warmup_epochs=0.5, decay_per_epoch=0.9)
ARCHITECTURES = {
    "htn": {},
    "bertlstm": {},
    "han": {"size": 4},
    "bigbird": {"hidden_size": 8, "mlp_size": 8, "layers": 1, "heads": 1, "least_vocab_size": 1},
}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return small_bert(tmp_path_factory.mktemp("bert"))


def few_patients(folder, splits=("train",) * 17 + ("tuning",) * 4 + ("held_out",) * 4):
    """`rare` has one class in training, and `partial` is known for every other patient."""
    rng, ids = np.random.default_rng(0), range(len(splits))
    texts = [" ".join(rng.choice(["lungs", "clear.", "shock", "better.", "skin"], 9)) for _ in ids]
    labels = [(n, "sick", int(rng.integers(2))) for n in ids] + [(n, "rare", int(n == ids[-1])) for n in ids]
    labels += [(n, "partial", n // 2 % 2) for n in ids[::2]]
    return prepare(table_of(folder / "in", {"subject_id": ids, "split": splits, "text": texts}, labels), folder)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return few_patients(tmp_path_factory.mktemp("few"))


@pytest.fixture
def job_of(bert, tmp_path):
    def build(prepared, name="a", model="htn", reading=READING, **schedule):
        folder, start = tmp_path / name, None if model == "bigbird" else bert
        if model == "han":
            learn_vectors(prepared.examples()).write(start := folder / "vectors.parquet", "test")
        schedule = asdict(replace(SCHEDULE, **schedule))
        rate, paths = schedule.pop("rate"), (prepared.task, prepared.tokens(None if model == "han" else bert))
        spec = NotesSpec(*map(str, paths), start and str(start), model, ARCHITECTURES[model], asdict(reading), schedule)
        return TrainingJob(spec, rate, 1, "code", "test", str(folder / "resume"), 60, str(tmp_path / "log"))

    return build


@pytest.fixture
def train(job_of, tmp_path):
    def run(prepared, name="a", model="htn", devices=(CPU,), **settings):
        job = job_of(prepared, name, model, **settings)
        return job, train_and_predict(job, devices, tmp_path / name / "checkpoint")

    return run


def test_htn_learns_the_planted_signal_and_neither_the_first_512_tokens_nor_a_bag_of_words_show_it(
    train, tmp_path, monkeypatch
):
    monkeypatch.setattr(corpus, "SPLIT_EDGES", (0.35, 0.4))
    prepared = prepare(simulate(tmp_path / "in", 900), tmp_path, "death")

    def auroc(examples, fitted):
        return roc_auc_score(*prediction_table(examples, fitted.logits).select("label", "prediction"))

    uncropped, limited = (
        train(prepared, str(limit), reading=replace(READING, first_tokens=limit), most_epochs=4)
        for limit in (None, 512)
    )
    assert auroc(uncropped[0].spec.examples, uncropped[1]) > 0.85
    assert auroc(limited[0].spec.examples, limited[1]) == pytest.approx(0.5, abs=0.1)
    words = prepared.examples(**asdict(READING))
    assert auroc(words, fit_tfidf(words, [1, 10, 100], 10, 2)) == pytest.approx(0.5, abs=0.1)


def test_the_rate_warms_up_linearly_and_then_decays_exponentially():
    schedule = replace(SCHEDULE, rate=8, warmup_epochs=2, decay_per_epoch=0.5)
    assert [schedule.rate_at(epochs) for epochs in (0.5, 1, 2, 3, 5)] == [2, 4, 8, 4, 1]


def test_training_stops_after_three_worse_epochs_and_tests_the_best(train, few):
    job, fitted = train(few, most_epochs=50, rate=0.01, decay_per_epoch=1)
    losses, best = [epoch["tuning_loss"] for epoch in fitted.summary["curve"]], fitted.summary["best_epoch"]
    assert (best, len(losses)) == (np.argmin(losses) + 1, best + 3)
    np.testing.assert_array_equal(
        fitted.logits, train(few, "b", most_epochs=best, rate=0.01, decay_per_epoch=1)[1].logits
    )
    outcomes = outcome_table(job.spec.examples, fitted).select("outcome", "n_train", "n_held_out", "note").rows()
    assert outcomes == [
        ("partial", 9, 2, None),
        ("rare", 17, 4, "no model: the train split has one class"),
        ("sick", 17, 4, None),
    ]
    assert prediction_table(job.spec.examples, fitted.logits)["outcome"].to_list() == ["partial"] * 2 + ["sick"] * 4


@pytest.mark.parametrize("model", ARCHITECTURES)
def test_an_interrupted_training_ends_as_an_unbroken_one_and_its_checkpoint_predicts_alike(
    train, few, tmp_path, monkeypatch, model
):
    job, unbroken = train(few, "unbroken", model)
    step, taken = Trainer.step, []

    def interrupted(trainer, *arguments):
        taken.append(trainer.steps_done)
        if taken[-1] in (1, 2, 3):
            os.kill(os.getpid(), signal.SIGTERM)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "step", interrupted)
    for _ in range(3):
        with pytest.raises(StoppedError):
            train(few, "broken", model)
    resumed = train(few, "broken", model)[1]
    assert (taken, resumed.summary) == (list(range(6)), unbroken.summary)
    np.testing.assert_array_equal(resumed.logits, unbroken.logits)
    loaded = load_checkpoint(tmp_path / "broken" / "checkpoint", job.spec.examples)
    held_out = [job.spec.examples[row] for row in job.spec.examples.in_split("held_out")]
    np.testing.assert_allclose(loaded(held_out).detach(), unbroken.logits, atol=1e-5)


def test_a_save_of_other_settings_is_not_used(train, few):
    train(few)
    np.testing.assert_array_equal(train(few, rate=0.002)[1].logits, train(few, "b", rate=0.002)[1].logits)


def test_neither_two_ranks_nor_small_passes_change_a_step(train, few, tmp_path, monkeypatch):
    """Without dropout, which differs between ranks. An epoch's last step leaves the second rank no patient."""
    (tmp_path / "sitecustomize.py").write_text("import repbench.notes.models as m\nm.HAN_DROPOUT = 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.setattr("repbench.notes.models.HAN_DROPOUT", 0)
    one, two = train(few, "one", "han")[1], train(few, "two", "han", [CPU] * 2, tokens_per_pass=20)[1]
    assert "2 ranks of cpu" in (tmp_path / "log").read_text()
    assert two.summary["curve"] == [pytest.approx(epoch, abs=1e-5) for epoch in one.summary["curve"]]
    weights = [load_file(tmp_path / name / "checkpoint" / "model.safetensors") for name in ("one", "two")]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_a_nan_loss_fails_loudly_and_leaves_no_checkpoint(train, few, tmp_path):
    with pytest.raises(DivergedError, match="Lower the learning rate"):
        train(few, rate=1e30)
    assert not (tmp_path / "a" / "checkpoint").exists()


def test_with_one_class_in_training_nothing_is_trained_and_the_reason_is_given(train, tmp_path):
    prepared = few_patients(tmp_path, ["train", "tuning", "held_out"])
    job, fitted = train(prepared)
    assert prediction_table(job.spec.examples, fitted.logits).is_empty()
    assert set(outcome_table(job.spec.examples, fitted)["note"]) == {"no model: the train split has one class"}
    assert json.loads((tmp_path / "a" / "checkpoint" / "repbench.json").read_text())["model"] == "htn"
    assert prediction_table(job.spec.examples, fit_tfidf(prepared.examples(), [1, 10], 10, 2).logits).is_empty()
    assert align_thresholds(
        prediction_table(job.spec.examples, fitted.logits), threshold_table(job.spec.examples, fitted)
    ).is_empty()


def searched(job, grid, extensions):
    def try_rate(rate):
        return trial_loss(replace(job, rate=rate), [CPU])

    return finish_search(job.spec.examples, {rate: try_rate(rate) for rate in grid}, job.rate, extensions, try_rate)


def test_a_stopped_search_goes_on_and_its_winner_is_not_trained_again(job_of, train, few, tmp_path, monkeypatch):
    """A trial has six steps, so the signal comes in the one that extends the grid."""
    grid, job = [1e-5, 1e-4], job_of(few, "broken", "han")
    unbroken = searched(job_of(few, "unbroken", "han"), grid, extensions=1)
    fresh = train(few, "fresh", "han", rate=chosen_value(unbroken))[1]
    step, taken = Trainer.step, []

    def interrupted(trainer, *arguments):
        taken.append((trainer.task.peak_rate, trainer.steps_done))
        if len(taken) == 14:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(StoppedError):
        searched(job, grid, extensions=1)
    trials = searched(job, grid, extensions=1)
    fitted = train_and_predict(replace(job, rate=chosen_value(trials)), [CPU], tmp_path / "checkpoint")
    assert trials.equals(unbroken)
    assert sorted(taken) == [(rate, done) for rate in trials["value"] for done in range(6)]
    np.testing.assert_array_equal(fitted.logits, fresh.logits)
    tuning = prediction_table(job.spec.examples, fitted.tuning_logits, "tuning")
    assert trials.filter("chosen")["tuning_loss"].item() == trials["tuning_loss"].min()
    assert trials["tuning_loss"].min() == pytest.approx(log_loss(tuning["label"], tuning["prediction"]), abs=1e-6)


def test_a_trial_that_diverges_loses_and_a_search_of_such_trials_fails(job_of, few):
    trials = searched(job_of(few), [0.001, 1e30], extensions=0)
    assert trials.select("chosen", "note").rows() == [(True, "at the edge of the values tried"), (False, "diverged")]
    with pytest.raises(RepbenchError, match="all diverged"):
        searched(job_of(few), [1e29, 1e30], extensions=0)


def test_without_tuning_labels_every_arm_keeps_its_default_and_says_so(job_of, tmp_path):
    rows = {"subject_id": range(6), "split": ["train"] * 4 + ["held_out", "tuning"], "text": ["lungs", "shock"] * 3}
    prepared = prepare(table_of(tmp_path / "in", rows, [(n, "sick", n % 2) for n in range(5)]), tmp_path)
    fitted = fit_tfidf(prepared.examples(), [1, 10, 100], 10, 2)
    assert fitted.trials.rows() == [("c", 10, None, True, CANNOT_CHOOSE)]
    assert threshold_table(prepared.examples(), fitted)["threshold"].to_list() == [0.5]
    trials = searched(job_of(prepared), [0.0003, 0.001, 0.003], extensions=2)
    assert trials.rows() == [("learning_rate", 0.001, None, True, CANNOT_CHOOSE)]
    assert not (tmp_path / "a" / "resume").exists()


@pytest.mark.parametrize(("extensions", "tried"), [(0, [0.1, 1]), (2, [0.1, 1, 10, 100])])
def test_tfidf_is_searched_and_thresholded_on_the_tuning_split_as_scikit_learn_would(tmp_path, extensions, tried):
    """The words tell the label in all splits but the held-out one, so only there would a small C win."""
    splits = ["train"] * 20 + ["tuning"] * 10 + ["held_out"] * 10
    texts = [["lungs clear", "shock"][(n + (split == "held_out")) % 2] for n, split in enumerate(splits)]
    rows = {"subject_id": range(40), "split": splits, "text": texts}
    examples = prepare(table_of(tmp_path / "in", rows), tmp_path).examples()
    fitted, features, labels = fit_tfidf(examples, [0.1, 1], 1, extensions), tfidf_features(examples), np.arange(40) % 2
    models = [LogisticRegression(C=c, tol=1e-6).fit(features[:20], labels[:20]) for c in tried]
    losses = [log_loss(labels[20:30], model.predict_proba(features[20:30])) for model in models]
    assert (fitted.trials["value"].to_list(), fitted.penalties) == (tried, {"sick": tried[-1]})
    assert fitted.trials["note"].str.contains("extends the grid").sum() == extensions
    np.testing.assert_allclose(fitted.trials["tuning_loss"], losses, rtol=1e-4)
    probabilities = models[-1].predict_proba(features)[:, 1]
    np.testing.assert_allclose(prediction_table(examples, fitted.logits)["prediction"], probabilities[30:], rtol=1e-4)
    _, threshold, f1, _ = threshold_table(examples, fitted).row(0)
    assert f1 == f1_score(labels[20:30], probabilities[20:30] >= threshold) == 1
