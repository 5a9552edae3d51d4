"""The models of notes and a whole run on a GPU, against the same on the CPU. These need all of repbench's libraries."""

import json
import os
import subprocess

import pytest
import torch

pytest.importorskip("snakemake")

import polars as pl

import repbench
from helpers.models import relative_error
from helpers.note_models import SMALL, built, patients
from helpers.notes import small_bert
from helpers.workflow import command, environment, snakemake, succeeded
from repbench.cli import main
from repbench.training.device import autocast

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
ARMS = ["fused_time_tokens", "summary_forecast"]
CONFIG = {
    "experiments": "[two]",
    "experiment_definitions": f"{{two: {{arms: {ARMS}, reference: {ARMS[0]}}}}}",
    "readouts": "[finetune, zero_shot]",
    "baselines": "[untrained]",
    "statistics": "{resamples: 50}",
    "protocol": "{search_extensions: 0}",
    "finetuning": "{learning_rates: [0.003], most_epochs: 1}",
    "notes_experiment_definitions": "{models: {tasks: [phenotypes]}}",
}


@pytest.mark.parametrize("name", SMALL)
def test_a_notes_models_logits_and_gradients_equal_the_cpus(name):
    found = {}
    for device in (CPU, GPU):
        model = built(name).to(device)
        # cuDNN has an LSTM's gradients only in training mode. These have no dropout of their own.
        for lstm in (module for module in model.modules() if isinstance(module, torch.nn.LSTM)):
            lstm.train()
        with autocast(device):
            logits = model(patients(12))
        logits.sum().backward()
        found[device] = logits, torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None])
    assert relative_error(found[GPU][0], found[CPU][0]) < 0.04
    # Rounding can change which place a maximum takes, and so where its gradient goes.
    assert relative_error(found[GPU][1], found[CPU][1]) < 0.15


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The results of one config on the GPU and on the CPU."""
    on_gpu, on_cpu = tmp_path_factory.mktemp("gpu"), tmp_path_factory.mktemp("cpu")
    config = CONFIG | {"notes_bert": small_bert(tmp_path_factory.mktemp("bert"))}
    arguments = command(on_gpu, "all", "notes", "--resources", "gpu=2", **config)
    with_gpu = environment() | {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0")}
    succeeded(subprocess.run(arguments, capture_output=True, text=True, env=with_gpu))
    succeeded(snakemake(on_cpu, "all", "notes", **config))
    return on_gpu / "results", on_cpu / "results"


def test_every_training_ran_on_the_gpu(runs):
    # The GPU check logs its own few trainings.
    logs = [log.read_text() for log in runs[0].rglob("*.log") if log.name != "gpu_check.log"]
    devices = [line.split()[-1] for log in logs for line in log.splitlines() if " steps at rate " in line]
    # Each arm is pretrained, fine-tuned and trained from scratch. Four models of notes are neural.
    assert devices == [str(GPU)] * (3 * len(ARMS) + 4)
    assert json.loads((runs[0] / "gpu_check.json").read_text())["card"] == torch.cuda.get_device_name(GPU)


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("summary", ["arms/{}/seed-42/training.json", "readouts/finetune/{}/seed-42/finetuning.json"])
def test_tuning_losses_equal_the_cpus(runs, summary, arm):
    found, expected = (json.loads((run / summary.format(arm)).read_text())["tuning_loss"] for run in runs)
    assert found == pytest.approx(expected, rel=0.02)


def test_zero_shot_risks_have_the_cpus_means(runs):
    files = (run / f"readouts/zero_shot/{ARMS[0]}/seed-42/predictions.parquet" for run in runs)
    found, expected = (
        dict(pl.read_parquet(file).group_by("outcome").agg(pl.mean("prediction")).rows()) for file in files
    )
    assert expected["mortality"] > 0.01
    assert found == pytest.approx(expected, rel=0.3)


def test_an_export_embeds_and_generates_on_the_gpu(runs):
    folder, data = runs[0].parent, runs[0] / "meds"
    main(["export", ARMS[0], "--directory", str(folder)])
    arms = [repbench.load(folder / "exports" / ARMS[0], device=device) for device in (GPU, CPU)]
    assert relative_error(*(arm.embed(data)["state"].to_list() for arm in arms)) < 0.02
    found, expected = (len(arm.generate(data, max_tokens=30)) for arm in arms)
    assert found == pytest.approx(expected, rel=0.05)
