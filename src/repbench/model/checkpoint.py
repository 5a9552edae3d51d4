"""Checkpoints: the backbone as transformers writes it, with the other weights and our settings in the same folder."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.io.timelines import Layout
from repbench.model.network import EventModel
from repbench.model.settings import Architecture

BACKBONE, ENCODER = "model.safetensors", "encoder.safetensors"
SETTINGS = "repbench.json"
HEAD, EMBEDDINGS = "lm_head.weight", "model.embed_tokens.weight"
# Values that repbench.json leaves out. For these time encodings, loading needs only `minute_positions`.
IMPLIED = {
    "objective": ["next_token"],
    "backbone": ["llama"],
    "time": ["order", "tokens", "rope"],
    "positions": ["events"],
    "carry": ["nothing"],
}


def save_checkpoint(model: EventModel, folder: Path, data_name: str) -> None:
    weights, metadata = model.backbone.stock.state_dict(), {"format": "pt", "data": data_name}
    if model.architecture.tied_embeddings:
        del weights[HEAD]
    config = model.backbone.config(model.architecture, model.layout.vocab_size)
    config.update({"architectures": [type(model.backbone.stock).__name__], "trained_on": data_name})
    settings = {"architecture": _stored_architecture(model.architecture), "layout": asdict(model.layout)}
    with atomic_write(folder) as partial:
        partial.mkdir()
        _save_tensors(weights, partial / BACKBONE, metadata)
        _save_tensors(model.encoder.state_dict(), partial / ENCODER, metadata)
        for file, part in _further_parts(model).items():
            _save_tensors(part.state_dict(), partial / file, metadata)
        config.save_pretrained(partial)
        storage.write_json(settings, partial / SETTINGS, "checkpoint", data_name)


def load_checkpoint(folder: Path) -> EventModel:
    settings = storage.read_json(folder / SETTINGS, "checkpoint")
    architecture = settings["architecture"]
    architecture.setdefault("time", "rope" if architecture["minute_positions"] else "order")
    del architecture["minute_positions"]
    model = EventModel(Architecture(**architecture), Layout(**settings["layout"]))
    weights = load_file(folder / BACKBONE)
    if model.architecture.tied_embeddings:
        weights[HEAD] = weights[EMBEDDINGS]
    model.backbone.stock.load_state_dict(weights)
    model.encoder.load_state_dict(load_file(folder / ENCODER))
    for file, part in _further_parts(model).items():
        part.load_state_dict(load_file(folder / file))
    return model.eval()


def _further_parts(model: EventModel) -> dict[str, nn.Module]:
    """The parts that only some models have weights for, by the name of their file."""
    parts = {"objective.safetensors": model.objective, "carry.safetensors": model.carry}
    return {file: part for file, part in parts.items() if part and part.state_dict()}


def _stored_architecture(architecture: Architecture) -> dict[str, Any]:
    stored = {key: value for key, value in asdict(architecture).items() if value not in IMPLIED.get(key, [])}
    return stored | {"minute_positions": architecture.time == "rope"}


def _save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    """Save so that the same weights give the same bytes. safetensors writes its metadata in a random order."""
    save_file(tensors, path, metadata)
    with path.open("r+b") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length)) | {"__metadata__": metadata}
        ordered = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
        assert len(ordered) <= length
        file.seek(8)
        file.write(ordered.ljust(length))
