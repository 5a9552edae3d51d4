"""The final hidden states of each early timeline, pooled into one."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch

from repbench.errors import RepbenchError
from repbench.model.batching import Batch, runs_within
from repbench.model.device import autocast
from repbench.model.network import EventModel
from repbench.model.progress import Progress
from repbench.timelines import Timelines

CONTEXTS_PER_BATCH = 8
POOLINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "last": lambda states: states[-1],
    "mean": lambda states: states.mean(dim=0, dtype=torch.float32),
    "max": lambda states: states.amax(dim=0),
}


@torch.no_grad()
def hidden_at_cut(model: EventModel, timelines: Timelines, device: torch.device, pooling: str = "last") -> pa.Table:
    if model.layout != timelines.layout:
        raise RepbenchError("The checkpoint was trained on another vocabulary than these timelines. Train it again.")
    model.to(device).eval()
    architecture = model.architecture
    states = np.empty((len(timelines), architecture.hidden_size), dtype=np.float32)
    progress = Progress(len(timelines), "admission")
    for rows in runs_within(timelines.early_lengths.tolist(), CONTEXTS_PER_BATCH * architecture.context):
        batch = Batch.of([timelines.early(row) for row in rows], architecture.minute_positions, device)
        with autocast(device):
            hidden = model.hidden_states(batch)
        pooled = torch.stack(list(map(POOLINGS[pooling], hidden.split(batch.boundaries.lengths))))
        states[rows.start : rows.stop] = pooled.float().cpu().numpy()
        progress.report(rows.stop)
    if not np.isfinite(states).all():
        raise RepbenchError("Some hidden states are NaN. Train the arm again with a lower learning rate.")
    column = pa.FixedSizeListArray.from_arrays(pa.array(states.ravel()), architecture.hidden_size)
    return pa.table({"admission_id": timelines.admission_ids, "state": column})
