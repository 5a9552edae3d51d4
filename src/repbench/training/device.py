"""Where a model runs, and at what precision."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from repbench.errors import RepbenchError
from repbench.io.files import try_lock
from repbench.training.torch_build import diagnose, this_machine

GPU_CLAIMS = Path(".snakemake/repbench/gpus")


@contextmanager
def claim_devices(
    gpus: int, is_required: bool, threads: int, claims: Path = GPU_CLAIMS
) -> Iterator[list[torch.device]]:
    """Choose one device for each rank. Jobs on one machine keep to different GPUs through the files under `claims`."""
    # The order of a sum depends on the thread count, so a fixed count makes a CPU run repeatable.
    torch.set_num_threads(threads)
    visible = torch.cuda.device_count() if gpus and torch.cuda.is_available() else 0
    if visible < gpus and (is_required or visible):
        if not visible:
            _check_torch_build()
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
        chosen: list[int] = []
        for index in range(visible if visible > gpus else 0):
            if len(chosen) < gpus and stack.enter_context(try_lock(claims / f"{socket.gethostname()}-gpu{index}")):
                chosen.append(index)
        # If too few are free, share some.
        chosen += [index for index in range(visible) if index not in chosen][: gpus - len(chosen)]
        torch.cuda.set_device(chosen[0])
        if torch.version.cuda:
            _check_torch_build(chosen[0])
        yield [torch.device("cuda", index) for index in chosen]


def _check_torch_build(index: int = 0) -> None:
    if (machine := this_machine(index)) and (problem := diagnose(machine)):
        raise RepbenchError(f"torch can't use the GPU on {socket.gethostname()}. {problem}")


def autocast(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """Compute in bfloat16 on a GPU that has it, or `on_cpu`. Casting the model would round the RoPE frequencies."""
    if device.type == "cuda":
        enabled = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        enabled = on_cpu and has_bfloat16_cpu()
    return torch.autocast(device.type, dtype=torch.bfloat16 if enabled else None, enabled=enabled)


def has_bfloat16_cpu() -> bool:
    """Whether the CPU has instructions for it. Without them, bfloat16 is many times slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to the device. From pinned memory, the copy does not wait for the GPU's queued work."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
