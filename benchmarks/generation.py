"""Sample futures of the demo's samples, against transformers' own `generate` on the same weights."""

import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks import stages
from benchmarks.inputs import Inputs
from benchmarks.measure import CORES, Measured, require_agreement, timed
from repbench.io.memory import peak_mb
from repbench.io.timelines import PAD, Timeline
from repbench.model.generation import NEVER_NEXT, Futures, sample
from repbench.model.network import EventModel, initial_model
from repbench.model.settings import Training

ARM, SAMPLES, FUTURES, NEW_TOKENS = "fused_time_tokens", 16, 10, 128


def ours(model: EventModel, pasts: list[Timeline], forced: torch.Tensor | None = None) -> torch.Tensor:
    """The probabilities of each future's last token, after tokens that are sampled or `forced`."""
    futures, generator = Futures(model, pasts, FUTURES, NEW_TOKENS), torch.Generator().manual_seed(0)
    for step in range(NEW_TOKENS - 1):
        tokens = sample(futures.probabilities, generator) if forced is None else forced[:, step]
        futures.advance(tokens, torch.ones_like(tokens, dtype=torch.bool))
    return futures.probabilities


def stock(model: EventModel, pasts: list[Timeline]) -> tuple[torch.Tensor, torch.Tensor]:
    """The new tokens of one batch, and the probabilities of the last. No future ends early, on either side."""
    prompts = pad_sequence([torch.tensor(past.tokens).long() for past in pasts], True, PAD, "left")
    generated = model.backbone.stock.generate(
        prompts,
        attention_mask=prompts != PAD,
        num_return_sequences=FUTURES,
        max_new_tokens=NEW_TOKENS,
        do_sample=True,
        top_k=0,
        suppress_tokens=NEVER_NEXT,
        eos_token_id=None,
        pad_token_id=PAD,
        return_dict_in_generate=True,
        output_scores=True,
    )
    return generated.sequences[:, -NEW_TOKENS:], generated.scores[-1].softmax(dim=1)


def run(inputs: Inputs) -> list[Measured]:
    torch.set_num_threads(CORES)
    architecture = Training.from_dict(stages.planned(size="small").training(ARM)).architecture
    timelines = inputs.demo_early_timelines(ARM, SAMPLES)
    # Past the context, ours would slide a window where transformers reads everything.
    pasts = [timelines[row].part(0, architecture.context - NEW_TOKENS) for row in range(len(timelines))]
    pasts.sort(key=lambda past: past.length)
    print(f"  {len(pasts)} pasts of {pasts[0].length:,} to {pasts[-1].length:,} tokens")
    model = initial_model(architecture, timelines.layout, 0).eval()
    seconds, memory = min(timed(lambda: ours(model, pasts))[0] for _ in range(2)), peak_mb()
    # Transformers gets the better of one padded batch, and a batch for each past without padding.
    together, (tokens, probabilities) = timed(lambda: stock(model, pasts))
    apart = min(timed(lambda: [stock(model, [past]) for past in pasts])[0] for _ in range(2))
    print(f"  transformers: {together:.1f} s in one batch, {apart:.1f} s in a batch for each past")
    difference = (ours(model, pasts, tokens) / probabilities - 1).nan_to_num().abs().max().item()
    require_agreement("The largest relative difference in a last token's probability", difference, 1e-3)
    return [Measured("generate", seconds, min(together, apart), memory)]
