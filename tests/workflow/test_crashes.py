"""After kill -9 or a full disk, no partial file passes for a finished one, and the documented commands carry on."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import pytest

from helpers.workflow import command, environment, failure, snakemake, succeeded, text_of, wait_for
from repbench.io import storage
from repbench.io.frames import write_frame, write_table
from repbench.io.timelines import write_timelines
from repbench.model.checkpoint import save_checkpoint
from repbench.model.network import EventModel
from repbench.model.settings import Architecture
from repbench.sources.synthetic.simulation import add_synthetic
from repbench.sources.writer import writing_meds
from repbench.training.resume import Saver

RUN = "results/arms/discrete_none/seed-42"


@contextmanager
def room_for(size):
    """Writes past this many bytes of a file fail, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def write_dataset(path):
    with writing_meds(path, "synthetic", shards=1, split_seed=0) as writer:
        add_synthetic(writer, patients=20, seed=0)


@pytest.fixture(scope="module")
def writers(simulated):
    tokenizer, admissions = simulated.fit(), simulated.cohort.admissions
    layout, table = tokenizer.vocabulary.layout, simulated.tokenized(tokenizer)[0][0]
    model = EventModel(Architecture(16, 32, layers=1, heads=2, head_size=8, context=128), layout)
    counts = simulated.counts()
    return {
        "parquet": lambda path: write_frame(admissions, path, "admissions", "synthetic"),
        "csv": lambda path: write_table(admissions, path, "synthetic"),
        "json": lambda path: tokenizer.save(path, "synthetic"),
        "timelines": lambda path: write_timelines([table], layout, path, "synthetic"),
        "counts": lambda path: counts.save(path, "synthetic"),
        "checkpoint": lambda path: save_checkpoint(model, path, "synthetic"),
        "resume": lambda path: Saver(path.parent, path.stem, 1, "synthetic").save(model, [], {}),
        "meds": write_dataset,
    }


@pytest.mark.parametrize("kind", ["parquet", "csv", "json", "timelines", "counts", "checkpoint", "resume", "meds"])
def test_a_write_that_runs_out_of_room_leaves_the_earlier_file_as_it_was(writers, tmp_path, kind):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    writers[kind](tmp_path / "made.safetensors")
    before = contents()
    # This is the wording by which a job knows to ask for room.
    with pytest.raises(Exception, match="File too large"), room_for(2000):
        writers[kind](tmp_path / "made.safetensors")
    assert contents() == before != {}


def test_a_kill_in_the_middle_of_a_write_leaves_no_file_and_the_next_write_tidies_up(tmp_path):
    rows = "({'n': n} if n < 50_000 else os.kill(os.getpid(), 9) for n in range(60_000))"
    program = f"import os; from repbench.io import storage; storage.write_csv({rows}, ['n'], 'table.csv', 'synthetic')"
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -signal.SIGKILL
    assert [(path.name[:9], path.stat().st_size > 0) for path in tmp_path.iterdir()] == [(".partial.", True)]
    storage.write_csv([{"n": 1}], ["n"], tmp_path / "table.csv", "synthetic")
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def start(folder, *arguments, **config):
    with (folder / "console.txt").open("w") as console:
        arguments = command(folder, *arguments, **config)
        return subprocess.Popen(arguments, stdout=console, stderr=console, env=environment(), start_new_session=True)


@pytest.mark.workflow
def test_a_full_disk_and_then_a_kill_in_each_stage_change_no_prediction(results, tmp_path):
    target, config = f"{RUN}/predictions.parquet", {"shards": 2, "save_every_minutes": 0.005}
    with room_for(200_000):
        assert "File too large. Make room, and run the same command again" in failure(
            snakemake(tmp_path, target, **config)
        )
    assert not (tmp_path / "results" / "meds").exists()

    moments = ["results/.partial.*@meds", "results/logs/events/*", "results/logs/timelines/*"]
    moments += ["results/resume/**/[!.]*.safetensors", "results/logs/hidden_states/*/*", "results/logs/probe/*/*"]
    logs = ""
    for moment in moments:
        process = start(tmp_path, target, **config)
        wait_for(lambda: list(tmp_path.glob(moment)), process, pause=0.005)  # noqa: B023
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        logs += text_of(tmp_path / "results/logs/train/discrete_none/seed-42.log")
        if "timelines" in moment:
            shutil.rmtree(tmp_path / ".snakemake")
    succeeded(snakemake(tmp_path, target, **config))
    assert "Resuming after step" in logs
    assert pl.read_parquet(tmp_path / target).equals(pl.read_parquet(results.parent / target))
    assert not list(tmp_path.rglob(".partial.*"))


@pytest.mark.workflow
def test_two_ranks_save_on_a_signal_and_one_can_go_on(results, tmp_path):
    copy = shutil.copytree(results, tmp_path / "results")
    shutil.rmtree(tmp_path / RUN)
    shutil.rmtree(copy / "resume")
    log, target = copy / "logs/train/discrete_none/seed-42.log", f"{RUN}/training.json"
    log.unlink()
    process = start(tmp_path, target, shards=2, gpus=2, allow_cpu="true")
    wait_for(lambda: "on 2 ranks" in text_of(log), process)
    os.killpg(process.pid, signal.SIGTERM)
    process.wait()
    step = wait_for(lambda: re.search(r"A signal stopped the training after step (\d+)", text_of(log)), seconds=60)[1]
    assert "Traceback" not in text_of(tmp_path / "console.txt")
    succeeded(snakemake(tmp_path, target, shards=2))
    assert f"Resuming after step {step}\n" in text_of(log)
    resumed, whole = (storage.read_json(folder / target, "training") for folder in (tmp_path, results.parent))
    assert resumed["train_tokens"] == whole["train_tokens"]
    assert resumed["tuning_loss"] == pytest.approx(whole["tuning_loss"], rel=0.01)


@pytest.mark.workflow
def test_a_local_job_that_was_given_a_gpu_and_sees_none_fails(results, tmp_path):
    shutil.copytree(results, tmp_path / "results")
    (tmp_path / RUN / "hidden.parquet").unlink()
    output = failure(snakemake(tmp_path, f"{RUN}/hidden.parquet", "--resources", "gpu=1", shards=2))
    assert "This job was given 1 GPU, but torch sees 0" in output
