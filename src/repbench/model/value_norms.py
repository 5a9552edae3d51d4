"""The size of the hidden state at each [NUM], after the first layer and after the last."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from repbench.io.timelines import Timelines
from repbench.model.batching import Batch, split_by_tokens
from repbench.model.network import EventModel

Array = NDArray[Any]
MAX_TIMELINES = 500
# About 25 TFLOP at the paper's size, which a few CPU cores do in minutes.
MAX_TOKENS = 200_000


@torch.no_grad()
def norms_at_values(model: EventModel, timelines: Timelines) -> tuple[Array, dict[int, Array], Array]:
    """Each z-score in the first held-out early timelines, the L2 norm there by layer, and its patient."""
    rows = timelines.rows_in("held_out")[:MAX_TIMELINES]
    rows = rows[np.cumsum(timelines.lengths[rows]) <= MAX_TOKENS]
    decoder, architecture = model.backbone.stock.model, model.architecture
    layers = decoder.layers
    # A layer's output is the input of the next norm.
    following_norms = [*(layer.input_layernorm for layer in layers[1:]), decoder.norm]
    watched = {following_norms[number]: number for number in (0, len(layers) - 1)}
    latest: dict[int, torch.Tensor] = {}
    hooks = [
        norm.register_forward_pre_hook(lambda module, given: latest.update({watched[module]: given[0].norm(dim=-1)}))
        for norm in watched
    ]
    scores, norms = [np.empty(0)], {number: [np.empty(0)] for number in watched.values()}
    is_kept = [np.empty(0, bool)]
    try:
        for indices in split_by_tokens(timelines.lengths[rows].tolist(), architecture.context):
            sequences = [timelines[rows[index]] for index in indices]
            batch = Batch.from_sequences(sequences, architecture.time, torch.device("cpu"))
            model.hidden_states(batch)
            has_score = model.encoder.has_value_loss(batch.tokens, batch.values)
            is_kept.append(has_score.numpy().ravel())
            scores.append(batch.values[has_score].numpy())
            for number, parts in norms.items():
                parts.append(latest[number][has_score].numpy())
    finally:
        for hook in hooks:
            hook.remove()
    patients = timelines.keys["subject_id"].to_numpy()[rows].repeat(timelines.lengths[rows])[np.concatenate(is_kept)]
    return np.concatenate(scores), {number: np.concatenate(parts) for number, parts in norms.items()}, patients
