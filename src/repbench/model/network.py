"""The model of events: a backbone, a value encoder and an objective, each chosen by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from repbench.config.components import BACKBONES, ENCODERS, OBJECTIVES, import_component
from repbench.errors import RepbenchError
from repbench.io.timelines import Layout, Timeline
from repbench.model.batching import Batch
from repbench.model.carry import Carry
from repbench.model.code_vectors import start_from_vectors
from repbench.model.encoders import Discrete
from repbench.model.settings import Architecture


class EventModel(nn.Module):
    """Called on a batch, it returns the objective's terms, each summed over its targets."""

    def __init__(self, architecture: Architecture, layout: Layout) -> None:
        super().__init__()
        self.architecture, self.layout = architecture, layout
        self.backbone = _listed_class(BACKBONES, architecture.backbone, "backbone")(architecture, layout.vocab_size)
        self.encoder = _encoder_class(architecture.encoder)(layout, architecture.hidden_size)
        # Before the objective's heads, so that one seed starts every objective from the same weights.
        self.carry = (
            Carry(layout, architecture.hidden_size, architecture.carry) if architecture.carry != "nothing" else None
        )
        self.objective = _listed_class(OBJECTIVES, architecture.objective, "objective")(
            layout, architecture.hidden_size
        )

    def batch(self, sequences: Sequence[Timeline], device: torch.device, rests: Sequence[Timeline] = ()) -> Batch:
        """The sequences as this model reads them. For training, `rests` hold what follows each in its admission."""
        architecture = self.architecture
        batch = Batch.from_sequences(sequences, architecture.time, device, architecture.positions == "timestamps")
        return replace(batch, prepared=self.objective.prepare(batch, rests)) if rests else batch

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def hidden_states(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        """The final layer, after its norm, at these rows or at all."""
        embeddings = self.encoder.inputs(self.backbone.stock.get_input_embeddings(), batch)
        if batch.rows is not None:
            embeddings = embeddings.new_zeros(len(batch.positions), embeddings.shape[1]).index_add(
                0, batch.rows, embeddings
            )
        if self.carry:
            embeddings = embeddings + self.carry(batch)
        positions = batch.positions / self.architecture.minutes_per_position
        return self.backbone(embeddings, positions, batch.boundaries, rows)

    def forward(self, batch: Batch) -> Tensor:
        return self.objective(self, self.hidden_states(batch), batch)

    def target_counts(self, batch: Batch) -> Tensor:
        return self.objective.target_counts(self, batch)


def _listed_class(import_paths: dict[str, str], name: str, kind: str) -> Any:
    # The config has been checked, but a checkpoint may come from elsewhere.
    if name not in import_paths:
        raise RepbenchError(f"This repbench has no {kind} '{name}'. Use the version that trained the model.")
    return import_component(import_paths[name], kind)


def _encoder_class(name: str) -> Any:
    """By its name in `ENCODERS`, or by a user's import path."""
    if name in ENCODERS:
        return import_component(ENCODERS[name].import_path, "encoder")
    found = import_component(name, "encoder")
    if not (isinstance(found, type) and issubclass(found, Discrete)):
        raise RepbenchError(
            f"The encoder {name} is no subclass of {Discrete.__module__}.Discrete. Check its name and its base."
        )
    return found


def initial_model(architecture: Architecture, layout: Layout, seed: int, code_vectors: str | None = None) -> EventModel:
    """The model at the weights that a training with this seed starts from. `code_vectors` names a file of them."""
    torch.manual_seed(seed)
    model = EventModel(architecture, layout)
    if code_vectors:
        start_from_vectors(model.backbone.stock.get_input_embeddings().weight, layout, code_vectors)
    return model


def count_parameters(architecture: Architecture, layout: Layout) -> int:
    """Count a model's parameters without allocating them."""
    with torch.device("meta"):
        return EventModel(architecture, layout).parameter_count()
