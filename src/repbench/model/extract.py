"""The final hidden states of each early timeline, pooled into one."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch

from repbench.errors import RepbenchError
from repbench.io.timelines import Timelines
from repbench.model.batching import Batch, split_by_tokens
from repbench.model.network import EventModel
from repbench.model.schedule import extraction_flops
from repbench.training.compilation import compiled
from repbench.training.device import autocast
from repbench.training.progress import Progress

# On a CPU a batch should stay in the cache. On a GPU it should fill the device.
TOKENS_PER_BATCH, TOKENS_PER_CUDA_BATCH = 1 << 11, 1 << 16
POOLINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "mean": lambda states: states.mean(dim=0, dtype=torch.float32),
    "max": lambda states: states.amax(dim=0),
}


@torch.no_grad()
def hidden_states(model: EventModel, timelines: Timelines, device: torch.device, pooling: str = "last") -> pa.Table:
    """Each timeline's keys and its `state`."""
    if model.layout != timelines.layout:
        raise RepbenchError("The checkpoint was trained on another vocabulary than these timelines. Train it again.")
    model.to(device).eval()
    architecture = model.architecture
    states = np.empty((len(timelines), architecture.hidden_size), dtype=np.float32)
    max_tokens = TOKENS_PER_CUDA_BATCH if device.type == "cuda" else TOKENS_PER_BATCH
    progress = Progress(len(timelines), "sample")
    with compiled(device, extraction_flops(architecture, timelines)), autocast(device):
        for rows in split_by_tokens(timelines.lengths.tolist(), max_tokens):
            batch = model.batch([timelines[row] for row in rows], device)
            states[rows.start : rows.stop] = _pooled(model, batch, pooling).float().cpu().numpy()
            progress.report(rows.stop)
    if not np.isfinite(states).all():
        raise RepbenchError("Some hidden states are NaN. Train the arm again with a lower learning rate.")
    column = pa.FixedSizeListArray.from_arrays(pa.array(states.ravel()), architecture.hidden_size)
    return timelines.keys.append_column("state", column)


def _pooled(model: EventModel, batch: Batch, pooling: str) -> torch.Tensor:
    if pooling == "last":
        return model.hidden_states(batch, rows=batch.boundaries.offsets[1:] - 1)
    return torch.stack(list(map(POOLINGS[pooling], model.hidden_states(batch).split(batch.boundaries.lengths))))
