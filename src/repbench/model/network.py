"""A Llama backbone with a value encoder."""

import torch
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

from repbench.io.timelines import END, START, Layout
from repbench.model.backbone import final_states
from repbench.model.batching import Batch
from repbench.model.encoders import encoder_class
from repbench.model.settings import Architecture
from repbench.model.token_loss import summed_cross_entropy

LLAMA_3_2_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


def llama_config(architecture: Architecture, vocab_size: int) -> LlamaConfig:
    return LlamaConfig.from_dict(
        {
            "vocab_size": vocab_size,
            "hidden_size": architecture.hidden_size,
            "intermediate_size": architecture.mlp_size,
            "num_hidden_layers": architecture.layers,
            "num_attention_heads": architecture.heads,
            "num_key_value_heads": architecture.heads,
            "head_dim": architecture.head_size,
            "tie_word_embeddings": architecture.tied_embeddings,
            "rms_norm_eps": 1e-5,
            "rope_parameters": dict(LLAMA_3_2_ROPE),
            "max_position_embeddings": 131_072,
            "bos_token_id": START,
            "eos_token_id": END,
        }
    )


class EventModel(nn.Module):
    def __init__(self, architecture: Architecture, layout: Layout) -> None:
        super().__init__()
        self.architecture, self.layout = architecture, layout
        self.llama = LlamaForCausalLM(llama_config(architecture, layout.vocab_size))
        self.encoder = encoder_class(architecture.encoder, layout)(layout, architecture.hidden_size)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def hidden_states(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        """The final layer, after its norm, at these tokens or at all."""
        embeddings = self.encoder.inputs(self.llama.model.embed_tokens, batch)
        positions = batch.positions / self.architecture.minutes_per_position
        return final_states(self.llama.model, embeddings, positions, batch.boundaries, rows)

    def forward(self, batch: Batch) -> Tensor:
        """The token loss and the value loss, each summed over its targets."""
        before = self.hidden_states(batch).index_select(0, batch.targets - 1)
        tokens, values = batch.tokens[batch.targets], batch.values[batch.targets]
        token_loss = summed_cross_entropy(before, self.llama.lm_head.weight, *self.encoder.targets(tokens, values))
        return torch.stack([token_loss, self.encoder.value_loss(before, tokens, values)])

    def target_counts(self, batch: Batch) -> Tensor:
        """How many terms each of the two losses sums."""
        tokens, values = batch.tokens[batch.targets], batch.values[batch.targets]
        return torch.stack([tokens.new_full((), len(tokens)), self.encoder.has_value_loss(tokens, values).sum()])


def initial_model(architecture: Architecture, layout: Layout, seed: int) -> EventModel:
    torch.manual_seed(seed)
    return EventModel(architecture, layout)


def parameters_of(architecture: Architecture, layout: Layout) -> int:
    with torch.device("meta"):
        return EventModel(architecture, layout).parameter_count()
