"""Build a model of notes from its settings, and store it as safetensors with those settings."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.notes import models
from repbench.notes.examples import Examples
from repbench.notes.word_vectors import WordVectors

WEIGHTS, SETTINGS, VECTORS, BERT_CONFIG = "model.safetensors", "repbench.json", "vectors.parquet", "config.json"


@dataclass(frozen=True)
class ModelSpec:
    """How to build a model. It starts from `start`: the folder of a BERT, a file of word vectors, or nothing."""

    model: str
    architecture: Mapping[str, Any]
    start: Path | None

    def build(self, examples: Examples, is_pretrained: bool = True) -> models.NotesModel:
        outcomes, tokens, settings = len(examples.outcomes), examples.tokens, dict(self.architecture)
        if self.start is None:
            vocab_size = max(settings.pop("least_vocab_size"), tokens.vocab_size)
            return models.bigbird(outcomes, tokens.marks, vocab_size, **settings)
        if self.model == "han":
            vectors, rows = map(torch.from_numpy, WordVectors.read(self.start).table_for(tokens.words()))
            return models.han(vectors, rows, outcomes, **settings)
        bert = _bert(self.start, is_pretrained)
        if examples.reading.wordpieces > (limit := bert.config.max_position_embeddings):
            raise RepbenchError(
                f"The BERT in {self.start} reads {limit} wordpieces at most. Lower the arm's wordpieces."
            )
        return (models.htn if self.model == "htn" else models.bertlstm)(bert, outcomes, tokens.marks, **settings)


def _bert(folder: Path, is_pretrained: bool) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    if is_pretrained:
        return transformers.AutoModel.from_pretrained(folder)
    return transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(folder))


def save_checkpoint(
    model: models.NotesModel | None, model_spec: ModelSpec, examples: Examples, folder: Path, data_name: str
) -> None:
    """Write the model and its settings. Where there was nothing to learn, there are only the settings."""
    with atomic_write(folder) as partial:
        settings = {"model": model_spec.model, "architecture": model_spec.architecture, "outcomes": examples.outcomes}
        storage.write_json({**settings, "reading": vars(examples.reading)}, partial / SETTINGS, "note_model", data_name)
        if model is None:
            return
        save_file({name: tensor.clone() for name, tensor in model.state_dict().items()}, partial / WEIGHTS)
        if model_spec.start and model_spec.model == "han":
            shutil.copyfile(model_spec.start, partial / VECTORS)
        elif model_spec.start:
            shutil.copyfile(model_spec.start / BERT_CONFIG, partial / BERT_CONFIG)


def load_checkpoint(folder: Path, examples: Examples) -> models.NotesModel:
    settings = storage.read_json(folder / SETTINGS, "note_model")
    if settings["outcomes"] != examples.outcomes or not (folder / WEIGHTS).exists():
        raise RepbenchError(f"{folder} holds no model of these outcomes. Train the arm again.")
    start = {"han": folder / VECTORS, "bigbird": None}.get(settings["model"], folder)
    model = ModelSpec(settings["model"], settings["architecture"], start).build(examples, is_pretrained=False)
    model.load_state_dict(load_file(folder / WEIGHTS))
    return model.eval()
