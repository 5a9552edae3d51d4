"""The final hidden state at the last token before the cut."""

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


@torch.no_grad()
def hidden_at_cut(model: EventModel, timelines: Timelines, device: torch.device) -> pa.Table:
    if model.layout != timelines.layout:
        raise RepbenchError("The checkpoint was trained on another vocabulary than these timelines. Train it again.")
    model.to(device)
    architecture = model.architecture
    states = np.empty((len(timelines), architecture.hidden_size), dtype=np.float32)
    progress = Progress(len(timelines), "admission")
    for rows in runs_within(timelines.early_lengths.tolist(), CONTEXTS_PER_BATCH * architecture.context):
        batch = Batch.of([timelines.early(row) for row in rows], architecture.minute_positions, device)
        with autocast(device):
            hidden = model.hidden_states(batch)
        states[rows.start : rows.stop] = hidden[batch.boundaries.offsets[1:] - 1].float().cpu().numpy()
        progress.report(rows.stop)
    if not np.isfinite(states).all():
        raise RepbenchError("Some hidden states are NaN. Train the arm again with a lower learning rate.")
    column = pa.FixedSizeListArray.from_arrays(pa.array(states.ravel()), architecture.hidden_size)
    return pa.table({"admission_id": timelines.admission_ids, "state": column})
