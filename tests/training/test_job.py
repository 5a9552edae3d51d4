"""An interrupted training ends as an uninterrupted one does, alone and on two ranks."""

import os
import signal
from dataclasses import asdict, replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

from helpers.models import ARCHITECTURE, CPU, weights
from repbench.errors import DivergedError, RepbenchError
from repbench.io.files import try_lock
from repbench.io.timelines import write_timelines
from repbench.model.pretrain import PretrainingSpec
from repbench.model.settings import Training
from repbench.training.job import TrainingJob
from repbench.training.resume import StoppedError
from repbench.training.trainer import Trainer

PACKED = Training(replace(ARCHITECTURE, encoder="soft"), "packed", "adamw", 2, 2, weight_decay=0, epochs=2)
WINDOWED = Training(replace(ARCHITECTURE, encoder="xval_affine"), "windowed", "muon", 1, 2, weight_decay=0.01)
# Its untied head gets no gradient, which several ranks must not wait for.
NEW_AXES = {"encoder": "direction", "objective": "forecast", "positions": "timestamps", "carry": "summary"}
FORECAST = replace(WINDOWED, architecture=replace(ARCHITECTURE, **NEW_AXES, tied_embeddings=False))


class KilledError(Exception):
    pass


@pytest.fixture(scope="module")
def timeline_files(simulated, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("timelines"), {}
    for name, values, first in [
        ("soft", "bins", 0),
        ("xval_affine", "xval", 0),
        ("direction", "scores", 0),
        ("others", "bins", 1),
    ]:
        tokenizer, files[name] = simulated.fit(values=values), [str(folder / name)]
        shard = simulated.tokenized(tokenizer)[0][0]
        train, tuning = (shard.filter(pc.field("split") == split) for split in ("train", "tuning"))
        table = pa.concat_tables([train.slice(first, 23), tuning[:3]])
        write_timelines([table], tokenizer.vocabulary.layout, folder / name, "synthetic")
    return files


@pytest.fixture
def job_of(timeline_files, tmp_path):
    def make(training, folder="resume", **changes):
        spec = PretrainingSpec(timeline_files[training.architecture.encoder], asdict(training))
        job = TrainingJob(spec, 0.01, 1, "code", "synthetic", str(tmp_path / folder), 60, str(tmp_path / "train.log"))
        return replace(job, **changes)

    return make


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps taken, and does `steps.during[n]` in the nth of them."""
    step = Trainer.step

    def counted(*arguments):
        counted.taken += 1
        counted.during.get(counted.taken, lambda: None)()
        return step(*arguments)

    counted.taken, counted.during = 0, {}
    monkeypatch.setattr(Trainer, "step", counted)
    return counted


def terminate_twice():
    os.kill(os.getpid(), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGTERM)


def kill():
    raise KilledError


def assert_same(trained, expected):
    assert torch.equal(weights(trained), weights(expected))
    assert (trained.evaluate(), trained.curve) == (expected.evaluate(), expected.curve)


@pytest.mark.parametrize("training", [PACKED, WINDOWED, FORECAST])
def test_after_two_signals_it_ends_as_if_it_had_never_stopped(job_of, steps, training, monkeypatch):
    # Several steps to a point of the curve, so that a stop can fall between two points.
    monkeypatch.setattr("repbench.model.pretrain.MAX_CURVE_POINTS", 4)
    expected, handler = job_of(training, "unbroken").run([CPU]), signal.getsignal(signal.SIGTERM)
    total = steps.taken
    steps.during = {total + 3: terminate_twice, 2 * total - 2: terminate_twice}
    for stopped_after in (3, total - 2):
        with pytest.raises(StoppedError, match=f"after step {stopped_after} of {total}"):
            job_of(training).run([CPU])
    assert_same(job_of(training).run([CPU]), expected)
    assert steps.taken == 2 * total
    assert signal.getsignal(signal.SIGTERM) is handler


def test_random_state_is_restored(job_of, steps):
    drawn = []
    steps.during = {3: lambda: (torch.rand(5), terminate_twice()), 4: lambda: drawn.append(torch.rand(1))}
    with pytest.raises(StoppedError):
        job_of(PACKED).run([CPU])
    expected = torch.rand(1)
    job_of(PACKED).run([CPU])
    assert drawn == [expected]


@pytest.mark.parametrize(("minutes", "repeated"), [(1e-9, 1), (60, 5)])
def test_a_kill_loses_only_the_steps_since_the_timer_last_saved(job_of, steps, minutes, repeated):
    expected, total = job_of(WINDOWED, "unbroken").run([CPU]), steps.taken
    steps.during = {total + 5: kill}
    with pytest.raises(KilledError):
        job_of(WINDOWED, save_every_minutes=minutes).run([CPU])
    assert_same(job_of(WINDOWED).run([CPU]), expected)
    assert steps.taken == 2 * total + repeated


def test_a_finished_training_is_not_repeated(job_of, steps):
    first, total = job_of(WINDOWED).run([CPU]), steps.taken
    assert_same(job_of(WINDOWED).run([CPU]), first)
    assert steps.taken == total


@pytest.mark.parametrize("change", ["rate", "seed", "code", "training", "timelines"])
def test_state_from_other_settings_is_never_used_and_is_kept(job_of, steps, timeline_files, change):
    steps.during = {3: terminate_twice}
    with pytest.raises(StoppedError):
        job_of(PACKED).run([CPU])
    spec = job_of(PACKED).spec
    changes = {
        "rate": {"rate": 0.02},
        "seed": {"seed": 2},
        "code": {"code": "edited"},
        "training": {"spec": replace(spec, training=asdict(replace(PACKED, weight_decay=0.1)))},
        "timelines": {"spec": replace(spec, paths=timeline_files["others"])},
    }
    other = job_of(PACKED, **changes[change]).run([CPU])
    assert steps.taken == 3 + other.max_steps
    steps.taken, steps.during = 0, {}
    assert job_of(PACKED).run([CPU]).max_steps == 3 + steps.taken


def test_a_damaged_or_misplaced_save_is_refused(job_of, tmp_path):
    job_of(PACKED).run([CPU])
    job_of(PACKED, "other", seed=2).run([CPU])
    (saved,), (other,) = ((tmp_path / name).glob("*.safetensors") for name in ("resume", "other"))
    saved.write_bytes(saved.read_bytes()[:-10])
    with pytest.raises(RepbenchError, match=f"{saved.name} is damaged. Delete it"):
        job_of(PACKED).run([CPU])
    other.replace(saved)
    with pytest.raises(RepbenchError, match="saved by a training with other settings"):
        job_of(PACKED).run([CPU])


def test_two_processes_never_train_into_one_folder(job_of, tmp_path):
    with (
        try_lock(tmp_path / "resume" / ".lock"),
        pytest.raises(RepbenchError, match="Another process is still training"),
    ):
        job_of(PACKED).run([CPU])


@pytest.mark.workflow
@pytest.mark.parametrize(
    "training", [replace(WINDOWED, epochs=2), replace(PACKED, per_batch=1, accumulation=3), FORECAST]
)
def test_two_ranks_take_the_steps_of_one(job_of, steps, training, tmp_path):
    """With three sequences to a step the ranks' shares are unequal, and one rank makes two passes."""
    one, alone = job_of(training, "one").run([CPU]), steps.taken
    two = job_of(training).run([CPU, CPU])
    assert steps.taken == alone
    assert "on 2 ranks of cpu" in (tmp_path / "train.log").read_text()
    assert [point["loss"] for point in two.curve] == pytest.approx([point["loss"] for point in one.curve], rel=1e-4)
    # A forecast has no loss on tokens.
    ours, expected = ({name: n for name, n in task.evaluate().items() if n is not None} for task in (two, one))
    assert ours == pytest.approx(expected, rel=1e-4)
    torch.testing.assert_close(weights(two), weights(one), atol=1e-3, rtol=0)


def test_an_epoch_of_the_fixture_ends_with_a_step_that_leaves_a_rank_idle(job_of):
    task = job_of(WINDOWED).spec.build(0.01, 1, CPU)
    assert len(task.examples_at(task.max_steps - 1)) == 1


@pytest.mark.workflow
def test_a_nan_on_two_ranks_is_the_same_error_as_on_one(job_of, capfd):
    with pytest.raises(DivergedError, match="NaN at step"):
        job_of(PACKED, rate=1e30).run([CPU, CPU])
    assert "Traceback" not in capfd.readouterr().err


def test_tensorboard_gets_each_steps_loss_once_although_the_training_was_killed(job_of, steps, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    job_of(WINDOWED, "plain").run([CPU])
    assert not (tmp_path / "train").exists()
    job, steps.during = job_of(WINDOWED, tensorboard=True), {steps.taken + 4: kill}
    with pytest.raises(KilledError):
        job.run([CPU])
    curve = job.run([CPU]).curve
    recorded = events.EventAccumulator(str(tmp_path / "train/rate-0.01")).Reload().Scalars("loss")
    assert [each.step for each in recorded] == [point["step"] for point in curve]
    assert [each.value for each in recorded] == pytest.approx([point["loss"] for point in curve])


BOTH = replace(FORECAST, architecture=replace(FORECAST.architecture, objective="both", backbone="qwen3"))


@pytest.mark.parametrize("training", [PACKED, WINDOWED, BOTH])
def test_a_training_in_bfloat16_on_a_cpu_stays_within_a_percent(job_of, monkeypatch, training):
    monkeypatch.setattr("repbench.training.device.has_bfloat16_cpu", lambda: True)
    exact = [point["loss"] for point in job_of(training).run([CPU]).curve]
    monkeypatch.setattr("repbench.model.pretrain.MIN_HEAD_FOR_BFLOAT16", 0)
    rounded = [point["loss"] for point in job_of(training, "other").run([CPU]).curve]
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=0.01)
