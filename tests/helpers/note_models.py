"""Small models of notes, and random patients for them."""

import numpy as np
import torch
from torch import nn
from transformers import BertModel

from helpers.notes import bert_config
from repbench.notes import models
from repbench.notes.levels import POOLINGS

MARKS = (2, 3)
SMALL = {
    **{f"htn {name}": lambda name=name: models.htn(BertModel(bert_config()), 2, MARKS, 2, name) for name in POOLINGS},
    "bertlstm": lambda: models.bertlstm(BertModel(bert_config()), 2, MARKS),
    "han": lambda: models.han(torch.randn(50, 6), torch.arange(50), 2, size=8),
    "bigbird": lambda: models.bigbird(2, MARKS, 50, hidden_size=8, mlp_size=8, layers=1, heads=2),
}


def built(name):
    torch.manual_seed(0)
    model = SMALL[name]().eval()
    # With the usual small weights, BERT's output hardly depends on its input, and no comparison could fail.
    for parameter in model.parameters():
        if parameter.ndim > 1:
            nn.init.normal_(parameter, std=parameter.shape[1] ** -0.5)
    return model


def patients(count, seed=0):
    rng = np.random.default_rng(seed)
    sizes = [[rng.integers(1, 30, rng.integers(1, 20)) for _ in range(rng.integers(1, 5))] for _ in range(count)]
    return [[[rng.integers(4, 50, n, dtype=np.int32) for n in each] for each in patient] for patient in sizes]
