"""The size of the hierarchical transformer, by BERT and by depth: the paper's Table A.3. Nothing is downloaded."""

import polars as pl
import torch
from transformers import BertConfig, BertModel

from repbench.notes.models import htn

# Turc et al.'s layers and widths.
BERT_SIZES = {"tiny": (2, 128), "mini": (4, 256), "small": (4, 512), "medium": (8, 512), "base": (12, 768)}
UPPER_LAYERS = (1, 2, 4, 6, 8)


def bert_of_size(name: str) -> BertModel:
    """A BERT of one of `BERT_SIZES`, with random weights."""
    layers, width = BERT_SIZES[name]
    sizes = {"num_hidden_layers": layers, "num_attention_heads": width // 64, "intermediate_size": 4 * width}
    return BertModel(BertConfig.from_dict({"hidden_size": width, **sizes}))


def parameter_table() -> pl.DataFrame:
    rows = []
    with torch.device("meta"):
        for name in BERT_SIZES:
            bert = bert_of_size(name)
            for layers in UPPER_LAYERS:
                rows.append((name, bert.num_parameters(), layers, htn(bert, 1, (), layers).parameter_count()))
    return pl.DataFrame(rows, schema=["bert", "bert_parameters", "layers", "parameters"], orient="row")
