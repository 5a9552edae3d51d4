"""Where a model runs, and at what precision."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from repbench.errors import RepbenchError
from repbench.io.files import claim
from repbench.training.torch_build import diagnosis, this_machine

GPU_CLAIMS = Path(".snakemake/repbench/gpus")


@contextmanager
def devices_of(snakemake: Any) -> Iterator[list[torch.device]]:
    """From the object that a job's script is given."""
    resources = snakemake.resources
    with devices(resources.gpu, bool(resources.gpu_required), snakemake.threads, GPU_CLAIMS) as chosen:
        if chosen[0].type == "cuda" and torch.version.cuda:
            _refuse_unfit_build(chosen[0].index)
        yield chosen


def _refuse_unfit_build(index: int = 0) -> None:
    if (machine := this_machine(index)) and (fault := diagnosis(machine)):
        raise RepbenchError(f"torch can't use the GPU on {socket.gethostname()}. {fault}")


@contextmanager
def devices(gpus: int, is_required: bool, threads: int, claims: Path) -> Iterator[list[torch.device]]:
    """One device for each rank. Jobs on one machine keep to different GPUs through the files under `claims`."""
    # The order of a sum depends on the thread count, so a fixed count makes a CPU run repeatable.
    torch.set_num_threads(threads)
    visible = torch.cuda.device_count() if gpus and torch.cuda.is_available() else 0
    if visible < gpus and (is_required or visible):
        if not visible:
            _refuse_unfit_build()
        build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        raise RepbenchError(
            f"This job was given {gpus} GPU{'s' * (gpus > 1)}, but torch sees {visible} on {socket.gethostname()}. "
            f"torch {torch.__version__} is built {build}, and CUDA_VISIBLE_DEVICES is "
            f"{os.environ.get('CUDA_VISIBLE_DEVICES', 'not set')}. Check the driver and the build of torch, "
            f"or {'lower gpus' if visible else 'set allow_cpu=true to run on the CPU'}."
        )
    if not visible:
        yield [torch.device("cpu")] * max(1, gpus)
        return
    with ExitStack() as stack:
        own: list[int] = []
        for index in range(visible if visible > gpus else 0):
            if len(own) < gpus and stack.enter_context(claim(claims / f"{socket.gethostname()}-gpu{index}")):
                own.append(index)
        own += [index for index in range(visible) if index not in own][: gpus - len(own)]
        torch.cuda.set_device(own[0])
        yield [torch.device("cuda", index) for index in own]


def autocast(device: torch.device) -> torch.autocast:
    """Weights stay in float32: casting the model would round the RoPE frequencies."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, dtype=torch.bfloat16 if enabled else None, enabled=enabled)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy from pinned memory does not wait for the work that the GPU still has to do."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
