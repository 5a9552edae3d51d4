"""The diagnosis of a torch that doesn't fit the machine, on cases worked by hand."""

import sys

import pytest
import torch

from helpers.hospitals import ROOT
from repbench.errors import RepbenchError
from repbench.training.device import claim_devices
from repbench.training.torch_build import TORCH, Machine, diagnose, this_machine

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
CAPABILITIES = {"K80": 37, "V100": 70, "A100": 80, "L40S": 89, "H100": 90, "B200": 100, "future": 130, "unknown": None}


def machine(cuda, card, driver, sees_gpu):
    kernels = {"13.0": CUDA_13, "12.6": CUDA_12, None: []}[cuda]
    return Machine("2.13.0", cuda, kernels, sees_gpu, card, CAPABILITIES[card], driver)


def command(tag):
    return f"python -m pip install torch==2.13.0+{tag} --index-url https://download.pytorch.org/whl/{tag}"


@pytest.mark.parametrize(
    "facts",
    [
        ("13.0", "H100", 580, True),
        ("13.0", "L40S", 590, True),  # It runs the kernels of 8.6.
        ("13.0", "future", 600, True),  # It compiles the PTX.
        ("13.0", "A100", 535, True),  # With the compatibility libraries.
        ("12.6", "V100", 525, True),
        ("13.0", "H100", 580, False),  # Hidden by CUDA_VISIBLE_DEVICES, which no install would mend.
    ],
)
def test_a_build_that_fits_is_not_blamed(facts):
    assert diagnose(machine(*facts)) is None


@pytest.mark.parametrize(
    ("facts", "cause", "fix"),
    [
        (("13.0", "A100", 579, False), "needs driver 580 or newer. The A100 has driver 579", command("cu126")),
        (("13.0", "V100", 580, True), "no kernels for the V100 (compute capability 7.0)", command("cu126")),
        (("13.0", "V100", None, True), "no kernels for the V100", command("cu126")),
        (("13.0", "V100", 535, False), "needs driver 580", command("cu126")),
        (("13.0", "B200", 570, False), "needs driver 580", command("cu129")),
        (("12.6", "B200", 580, True), "no kernels for the B200", command("cu130")),
        ((None, "H100", 580, False), "built without CUDA", command("cu130")),
        ((None, "H100", 550, False), "built without CUDA", command("cu126")),
        (("13.0", "unknown", 470, False), "driver upgraded to 525 or newer, then install", command("cu126")),
        (("12.6", "K80", 470, False), "No build of torch 2.13.0 has kernels for this card", "set gpus=0."),
    ],
)
def test_a_build_that_does_not_fit_is_named_with_the_one_that_does(facts, cause, fix):
    found = diagnose(machine(*facts))
    assert cause in found
    assert found.endswith(fix)


def test_the_advice_is_for_the_lock_files_torch():
    assert f"torch=={TORCH}" in (ROOT / "requirements.lock").read_text().split()


@pytest.fixture
def nvidia_smi(monkeypatch, tmp_path):
    """A CUDA 13 build that sees no GPU, and an nvidia-smi of this script."""
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o700)

    return install


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 'NVIDIA L40S, 550.54.15, 8.9'; echo 'Tesla T4, 550.54.15, 7.5'", ("NVIDIA L40S", 89, 550)),
        ('case "$1" in *compute_cap) exit 2;; esac; echo "Tesla V100, 470.57.02"', ("Tesla V100", None, 470)),
        ("echo 'No devices were found'", None),
        ("exit 9", None),
    ],
)
def test_the_facts_come_from_nvidia_smi_when_torch_sees_nothing(nvidia_smi, script, expected):
    nvidia_smi(script)
    found = this_machine()
    assert (found and (found.card, found.capability, found.driver)) == expected


def test_a_job_on_an_old_driver_fails_with_the_install_command(nvidia_smi, tmp_path):
    nvidia_smi("echo 'NVIDIA A100, 535.104.05, 8.0'")
    with pytest.raises(RepbenchError, match="has driver 535") as raised, claim_devices(1, True, 1, tmp_path):
        pass
    assert f"{sys.executable} -m pip install torch==2.13.0+cu126" in str(raised.value)


def test_a_job_on_a_card_without_kernels_fails_with_the_install_command(nvidia_smi, monkeypatch):
    answers = {"is_available": True, "device_count": 1, "set_device": None, "get_arch_list": CUDA_13}
    for name, answer in (answers | {"get_device_name": "Tesla V100", "get_device_capability": (7, 0)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(RepbenchError, match=r"no kernels for the Tesla V100 .*\+cu126"), claim_devices(1, False, 1):
        pass
