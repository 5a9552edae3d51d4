"""Training and extraction as they are usually written with transformers. This needs only what `model/` needs."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from repbench.io.timelines import PAD, Timeline, Timelines
from repbench.model.network import EventModel
from repbench.model.pretrain import Pretraining
from repbench.training.device import autocast
from repbench.training.trainer import MAX_GRADIENT_NORM, Trainer

IGNORED = -100
PER_BATCH = 8


def our_training(task: Pretraining) -> list[float]:
    """What `train` is set against."""
    Trainer(task).train()
    return [point["loss"] for point in task.curve]


def train(task: Pretraining, padded: bool, compiled: bool = False) -> list[float]:
    """The loss at each of the task's steps. Only its weights, its optimizers and its order of data are used."""
    llama, training, losses = task.model.backbone.stock, task.training, []
    forward = torch.compile(llama) if compiled else llama
    for number, (epoch, indices) in enumerate(task.schedule.steps):
        sequences = [epoch[index] for index in indices]
        targets = sum(np.count_nonzero(sequence.tokens[1:] != PAD) for sequence in sequences)
        total = torch.zeros((), device=task.device)
        for start in range(0, len(sequences), training.per_batch):
            length = training.architecture.context if padded else 0
            tokens = _padded(sequences[start : start + training.per_batch], length).to(task.device)
            # No real token sees the padding on its right. Without a mask, attention takes its fastest path.
            with autocast(task.device):
                labels, count = tokens.masked_fill(tokens == PAD, IGNORED), total.new_full((), int(targets))
                loss = forward(tokens, labels=labels, num_items_in_batch=count, use_cache=False).loss
            loss.backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(llama.parameters(), MAX_GRADIENT_NORM, foreach=True)
        for optimizer in task.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = task.peak_rate * (1 - number / len(task.schedule.steps))
            optimizer.step()
            optimizer.zero_grad()
        losses.append(total)
    return torch.stack(losses).tolist()


@torch.no_grad()
def extract(model: EventModel, timelines: Timelines, device: torch.device, by_length: bool) -> NDArray[np.float32]:
    """Batches are padded to their longest timeline, and no logits are computed."""
    backbone, lengths = model.backbone.stock.model.to(device).eval(), timelines.lengths
    order = np.argsort(lengths) if by_length else np.arange(len(lengths))
    states = np.empty((len(order), model.architecture.hidden_size), dtype=np.float32)
    for rows in np.split(order, range(PER_BATCH, len(order), PER_BATCH)):
        with autocast(device):
            hidden = backbone(_padded([timelines[row] for row in rows]).to(device), use_cache=False)
        states[rows] = hidden.last_hidden_state[np.arange(len(rows)), lengths[rows] - 1].float().cpu().numpy()
    return states


def _padded(sequences: Sequence[Timeline], min_length: int = 0) -> Tensor:
    rows = [torch.tensor(sequence.tokens, dtype=torch.int64) for sequence in sequences]
    return pad_sequence([*rows, torch.zeros(min_length)], batch_first=True, padding_value=PAD)[:-1]
