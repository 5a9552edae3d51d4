"""A checkpoint is a Llama folder as transformers writes it, beside the value encoder and our settings."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.io.timelines import Layout
from repbench.model.network import EventModel, llama_config
from repbench.model.settings import Architecture

BACKBONE, ENCODER, SETTINGS = "model.safetensors", "encoder.safetensors", "repbench.json"
HEAD, EMBEDDINGS = "lm_head.weight", "model.embed_tokens.weight"


def save_checkpoint(model: EventModel, folder: Path, data_name: str) -> None:
    with atomic_write(folder) as partial:
        partial.mkdir()
        _write(model, partial, data_name)


def _write(model: EventModel, folder: Path, data_name: str) -> None:
    weights = model.llama.state_dict()
    if model.architecture.tied_embeddings:
        del weights[HEAD]
    metadata = {"format": "pt", "data": data_name}
    _save_tensors(weights, folder / BACKBONE, metadata)
    _save_tensors(model.encoder.state_dict(), folder / ENCODER, metadata)
    config = llama_config(model.architecture, model.layout.vocab_size)
    config.architectures = [type(model.llama).__name__]
    config.update({"trained_on": data_name})
    config.save_pretrained(folder)
    settings = {"architecture": asdict(model.architecture), "layout": asdict(model.layout)}
    storage.write_json(settings, folder / SETTINGS, "checkpoint", data_name)


def _save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    """The same weights must give the same bytes, and safetensors writes its metadata in a random order."""
    save_file(tensors, path, metadata)
    with path.open("r+b") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length)) | {"__metadata__": metadata}
        ordered = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
        assert len(ordered) <= length
        file.seek(8)
        file.write(ordered.ljust(length))


def load_checkpoint(folder: Path) -> EventModel:
    settings = storage.read_json(folder / SETTINGS, "checkpoint")
    model = EventModel(Architecture(**settings["architecture"]), Layout(**settings["layout"]))
    weights = load_file(folder / BACKBONE)
    if model.architecture.tied_embeddings:
        weights[HEAD] = weights[EMBEDDINGS]
    model.llama.load_state_dict(weights)
    model.encoder.load_state_dict(load_file(folder / ENCODER))
    return model.eval()
