"""Whether the installed build of torch fits the driver and the card, and which build does."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import torch

# The lock file's version, and its builds by CUDA version, best first. Each has kernels for these compute capabilities.
TORCH = "2.13.0"
BUILDS = {
    "13.0": ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"),
    "12.6": ("sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"),
    "12.9": ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"),
}
# By CUDA's major version.
MIN_DRIVERS = {"12": 525, "13": 580}
SECONDS_FOR_NVIDIA_SMI = 60


@dataclass(frozen=True)
class Machine:
    """The facts that decide whether torch can use a GPU."""

    torch_version: str
    cuda: str | None  # That torch was built for.
    kernels: Sequence[str]  # Such as sm_90 and compute_90. Empty if torch won't say.
    sees_gpu: bool
    card: str
    capability: int | None  # 70 for 7.0.
    driver: int | None  # Its major version.
    python: str = "python"


def diagnose(machine: Machine) -> str | None:
    """Why this build of torch can't use the card, and the fix. None if these facts show no mismatch."""
    if not (mismatch := _mismatch(machine)):
        return None
    capability, driver = machine.capability, machine.driver
    for_card = [cuda for cuda, kernels in BUILDS.items() if capability is None or _runs_on(kernels, capability)]
    if not for_card:
        return f"{mismatch} No build of torch {TORCH} has kernels for this card. Use another, or set gpus=0."
    fitting = [cuda for cuda in for_card if driver is None or driver >= _min_driver(cuda)]
    cuda = fitting[0] if fitting else min(for_card, key=_min_driver)
    tag = f"cu{cuda.replace('.', '')}"
    # Without the tag in the version, pip would take the installed build for good enough.
    command = f"{machine.python} -m pip install torch=={TORCH}+{tag} --index-url https://download.pytorch.org/whl/{tag}"
    first = "Install" if fitting else f"Have the driver upgraded to {_min_driver(cuda)} or newer, then install"
    return f"{mismatch} {first} a build that fits: {command}"


def _mismatch(machine: Machine) -> str | None:
    if machine.cuda is None:
        return None if machine.sees_gpu else f"torch {machine.torch_version} is built without CUDA."
    build = f"torch {machine.torch_version} is built for CUDA {machine.cuda}"
    # NVIDIA's compatibility libraries can make an old driver work, so the driver is blamed only if torch sees no GPU.
    if not machine.sees_gpu and machine.driver and machine.driver < (minimum := _min_driver(machine.cuda)):
        return f"{build}, which needs driver {minimum} or newer. The {machine.card} has driver {machine.driver}."
    if machine.kernels and machine.capability and not _runs_on(machine.kernels, machine.capability):
        return f"{build}, with no kernels for the {machine.card} (compute capability {machine.capability / 10})."
    return None


def _min_driver(cuda: str) -> int:
    return MIN_DRIVERS.get(cuda.partition(".")[0], 0)


def _runs_on(kernels: Sequence[str], capability: int) -> bool:
    """Machine code (sm) runs on later cards of its major version, and PTX (compute) on all later cards."""
    for kernel in kernels:
        kind, _, number = kernel.partition("_")
        minimum = int(number.rstrip("af"))
        if minimum <= capability and (kind == "compute" or minimum // 10 == capability // 10):
            return True
    return False


def this_machine(index: int = 0) -> Machine | None:
    """Ask nvidia-smi and torch about the GPU of this index. None if there is no NVIDIA card."""
    card, capability, driver = _nvidia_smi()
    if sees_gpu := bool(torch.version.cuda and torch.cuda.is_available()):
        major, minor = torch.cuda.get_device_capability(index)
        card, capability = torch.cuda.get_device_name(index), 10 * major + minor
    if card is None:
        return None
    kernels = torch.cuda.get_arch_list() if sees_gpu else BUILDS.get(torch.version.cuda or "", ())
    return Machine(torch.__version__, torch.version.cuda, kernels, sees_gpu, card, capability, driver, sys.executable)


def _nvidia_smi() -> tuple[str | None, int | None, int | None]:
    """The first card's name, compute capability and driver. Old drivers refuse a query for the capability."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=SECONDS_FOR_NVIDIA_SMI)
            card, driver, *capability = output.stdout.partition("\n")[0].split(", ")
            return card, round(10 * float(capability[0])) if capability else None, int(driver.partition(".")[0])
        except (OSError, ValueError, subprocess.SubprocessError):
            continue
    return None, None, None
