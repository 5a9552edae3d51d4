"""Where a model runs, and at what precision."""

import torch


def choose_device(threads: int) -> torch.device:
    # The order of a sum depends on the thread count, so a fixed count makes a CPU run repeatable.
    torch.set_num_threads(threads)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def autocast(device: torch.device) -> torch.autocast:
    """Weights stay in float32: casting the model would round the RoPE frequencies."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, dtype=torch.bfloat16 if enabled else None, enabled=enabled)
