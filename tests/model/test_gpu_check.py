"""The check that training waits for, on the CPU, and the hours that follow from its speed."""

import itertools
import json
import re
from dataclasses import replace

import polars as pl
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from helpers.models import CPU
from helpers.workflow import SMALL, failure, jobs_to_run, snakemake, succeeded
from repbench.checks.cost import Speed, arm_cost, choose_speed
from repbench.errors import RepbenchError
from repbench.io.timelines import Layout
from repbench.model import gpu_check
from repbench.model.pretrain import Pretraining
from repbench.model.random_timelines import random_timelines
from repbench.model.schedule import build_schedule, muon_flops
from repbench.model.settings import Architecture, Training
from repbench.pipeline.provenance import Provenance, first_stale
from repbench.training.optimizers import orthogonalize
from repbench.training.trainer import Trainer

MUON = Training(Architecture(8, 24, layers=2, heads=1, head_size=4, context=16), "windowed", "muon", 1, 2, 0)
ADAMW = replace(MUON, sequences="packed", optimizer="adamw")
TIMELINES = random_timelines(20, Layout(50, 6, 4), shortened_by=200)
CHECK, PAGE, RUN = "results/gpu_check.json", "results/preflight.html", "results/arms/discrete_none/seed-42"
GIVEN_A_GPU = ("--resources", "gpu=1")
# Such a run, but with jobs that make do with the CPU.
AS_IF_ON_A_GPU = (*GIVEN_A_GPU, "--set-resources", "gpu_check:gpu_required=0", "train:gpu_required=0")


def test_muons_operations_are_those_that_torch_counts():
    muon = Pretraining(TIMELINES, MUON, 1e-3, 0, CPU).optimizers[1]
    with FlopCounterMode(display=False) as counter:
        for group in muon.param_groups:
            orthogonalize(torch.stack(group["params"]).detach())
    assert (muon_flops(MUON), muon_flops(ADAMW)) == (counter.get_total_flops(), 0)


def test_each_recipe_takes_steps_and_muon_is_timed_apart(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(gpu_check, "_now", lambda device: next(ticks))
    found = gpu_check.check_device({"a": ADAMW, "m": MUON}, CPU)["recipes"]
    # The clock moves one second at each reading: twice a step around Muon, and once at the end.
    steps = found["m"]["steps"]
    timelines = random_timelines(gpu_check.ADMISSIONS, gpu_check.LAYOUT)
    flops = build_schedule(timelines, replace(MUON, tokens=8 * 2 * 16), 0).flops
    assert steps >= 8
    assert found["m"]["muon_share"] == steps / (2 * steps + 1)
    assert found["m"]["muon_tflops"] == pytest.approx(muon_flops(MUON) / 1e12)
    assert found["m"]["tflops"] == pytest.approx(flops / (steps + 1) / 1e12)
    assert (found["a"]["muon_share"], found["a"]["muon_tflops"]) == (0, None)


def test_without_a_recipe_a_small_model_takes_the_steps():
    assert gpu_check.check_device({}, CPU)["recipes"]["small"]["steps"] >= 8


def test_a_lack_of_memory_names_the_setting_to_lower(monkeypatch):
    def step(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Trainer, "step", step)
    with pytest.raises(RepbenchError, match=r"too little free memory .* recipes\.own\.per_batch"):
        gpu_check.check_device({"own": ADAMW}, CPU)


def test_a_nan_is_blamed_on_the_machine_and_not_on_the_users_rate(monkeypatch):
    monkeypatch.setattr(gpu_check, "RATE", 1e30)
    with pytest.raises(RepbenchError, match=r"NaN on the CPU .* Try another node"):
        gpu_check.check_device({"own": ADAMW}, CPU)


def test_a_given_speed_outranks_a_measured_one_and_that_the_assumed():
    check = {"card": "H100", "recipes": {"windowed": {"tflops": 200, "muon_tflops": 500}}}
    assert choose_speed("windowed", 30, check) == choose_speed("windowed", 30, None) == Speed(30, 30)
    assert choose_speed("windowed", None, check) == Speed(200, 500, "H100")
    assert choose_speed("windowed", None, None) == Speed(100, 100)


def test_muon_adds_its_time_to_each_step_of_each_training():
    # At this speed, a step of Muon takes an hour.
    speed = Speed(1e-9, muon_flops(MUON) / 3600e12)
    with_muon, without = (
        arm_cost(TIMELINES, TIMELINES, replace(MUON, optimizer=name), [0, 1], 3, speed) for name in ("muon", "adamw")
    )
    hours = 5 * len(build_schedule(TIMELINES, MUON, 0).steps)
    assert with_muon["gpu_hours"] - without["gpu_hours"] == pytest.approx(hours)
    assert (with_muon["muon_share"], without["muon_share"]) == (pytest.approx(hours / with_muon["gpu_hours"]), 0)


@pytest.mark.parametrize(("carry", "microseconds"), [("nothing", 1), ("summary", 4)])
def test_the_fastest_gpu_still_waits_for_a_forecasts_batches(carry, microseconds):
    architecture = replace(MUON.architecture, objective="forecast", positions="timestamps", carry=carry)
    fast, slow = (
        arm_cost(TIMELINES, TIMELINES, replace(MUON, architecture=architecture), [0, 1], 0, Speed(tflops, tflops))
        for tflops in (1e6, 1e-6)
    )
    assert fast["gpu_hours"] * 3600e6 == pytest.approx(microseconds * fast["all_tokens"])
    assert slow["gpu_hours"] * 3600e6 == pytest.approx(slow["flops"])


@pytest.mark.workflow
def test_every_training_waits_for_its_check_and_the_preflight_page_alone_does_not(tmp_path):
    output = succeeded(snakemake(tmp_path, "all", "notes", "--dry-run", *GIVEN_A_GPU, experiments="[exp1]"))
    jobs = re.findall(r"^(?:local)?rule (\w+):\n    input: (.*)", output, re.MULTILINE)
    waiting = {(rule, check) for rule, inputs in jobs for check in re.findall(r"[\w/]+gpu_check.json", inputs)}
    of_events = {(rule, CHECK) for rule in ("search_trial", "choose_rate", "train", "cost_table")}
    assert waiting == {*of_events, ("notes_train", "results/notes/gpu_check.json")}
    assert "gpu_check" not in jobs_to_run(tmp_path, PAGE, *GIVEN_A_GPU, **SMALL)


@pytest.mark.workflow
def test_the_check_stops_training_feeds_the_page_and_never_decides_what_is_retrained(tmp_path):
    def due(*arguments, **config):
        jobs = jobs_to_run(tmp_path, f"{RUN}/training.json", *arguments, **SMALL, **config)
        return jobs["gpu_check"], jobs["train"]

    output = failure(snakemake(tmp_path, f"{RUN}/training.json", *GIVEN_A_GPU, **SMALL))
    assert "[gpu_check] Error: This job was given 1 GPU, but torch sees 0" in output
    assert not (tmp_path / "results/logs/train").exists()

    succeeded(snakemake(tmp_path, CHECK, PAGE, f"{RUN}/training.json", *AS_IF_ON_A_GPU, **SMALL))
    measured = json.loads((tmp_path / CHECK).read_text())["recipes"]
    assert list(measured) == ["windowed"]
    assert pl.read_csv(tmp_path / "results/tables/cost.csv")["tflops"][0] == pytest.approx(
        measured["windowed"]["tflops"]
    )
    assert "<strong>measured</strong> on the CPU" in (tmp_path / PAGE).read_text()

    assert not jobs_to_run(tmp_path, PAGE, *GIVEN_A_GPU, **SMALL)
    assert due() == (0, 0)
    assert due(*GIVEN_A_GPU, recipes="{windowed: {weight_decay: 0.1}}") == (1, 1)
    (tmp_path / CHECK).unlink()
    assert due(CHECK, *GIVEN_A_GPU) == (1, 0)
    (tmp_path / CHECK).write_text("{}")
    assert first_stale(Provenance(tmp_path / "results"), [tmp_path / RUN / "checkpoint"]) is None
