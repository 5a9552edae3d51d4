"""Tokens a second, peak memory and utilization on one GPU at the paper's size, beside stock transformers."""

import argparse
import gc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks import stock
from benchmarks.measure import timed
from repbench.io.storage import write_csv
from repbench.io.timelines import Layout
from repbench.model.extract import hidden_states
from repbench.model.network import initial_model
from repbench.model.pretrain import Pretraining
from repbench.model.random_timelines import DEMO_EARLY_LENGTHS, random_timelines
from repbench.model.schedule import build_schedule, forward_flops
from repbench.model.settings import Architecture, Training
from repbench.training import compilation

DEVICE = torch.device("cuda", 0)
PAPER = Architecture(hidden_size=1024, mlp_size=2048, layers=8, heads=8, head_size=64, context=4096)
# The vocabularies of deciles_unfused and centiles_fused in the paper's Table 6.
DECILES, CENTILES = Layout(19_363, 18, 10), Layout(83_927, 18, 0)
PACKED = Training(PAPER, "packed", "adamw", per_batch=4, accumulation=2, weight_decay=0, tokens=1.5e6)
WINDOWED = Training(PAPER, "windowed", "muon", per_batch=1, accumulation=2, weight_decay=0.01, tokens=4e5)
RATE, ADMISSIONS = 1e-4, 2000
# Dense bfloat16, from NVIDIA's data sheets.
PEAK_TFLOPS = {"H100 80GB HBM3": 989, "H200": 989, "A100": 312}
# bfloat16 keeps two to three digits.
TOLERANCE = 0.02

# It sets up, and returns the work to time.
Side = Callable[[], Callable[[], Any]]


class Contest(NamedTuple):
    tokens: int
    flops: float
    sides: dict[str, Side]


def training(recipe: Training, layout: Layout, **baselines: Callable[[Pretraining], list[float]]) -> Contest:
    timelines = random_timelines(ADMISSIONS, layout)

    def side(work: Callable[[Pretraining], list[float]]) -> Side:
        return lambda: partial(work, Pretraining(timelines, recipe, RATE, 0, DEVICE))

    schedule = build_schedule(timelines, recipe, 0)
    sides = {name: side(work) for name, work in {"ours": stock.our_training, **baselines}.items()}
    return Contest(schedule.tokens, schedule.flops, sides)


def extraction() -> Contest:
    timelines = random_timelines(ADMISSIONS, DECILES, deciles=DEMO_EARLY_LENGTHS)
    model, lengths = initial_model(PAPER, DECILES, 0).to(DEVICE), timelines.lengths

    def ours() -> Any:
        return hidden_states(model, timelines, DEVICE)["state"].combine_chunks().values.to_numpy()

    sides: dict[str, Side] = {
        "ours": lambda: ours,
        "stock": lambda: partial(stock.extract, model, timelines, DEVICE, by_length=False),
        "stock_by_length": lambda: partial(stock.extract, model, timelines, DEVICE, by_length=True),
    }
    return Contest(int(lengths.sum()), float(forward_flops(PAPER, 0, lengths).sum()), sides)


PADDED, UNPADDED = partial(stock.train, padded=True), partial(stock.train, padded=False)
CONTESTS: dict[str, Callable[[], Contest]] = {
    "packed": partial(training, PACKED, DECILES, stock=PADDED, stock_compiled=partial(PADDED, compiled=True)),
    "packed_centiles": partial(training, PACKED, CENTILES, stock=PADDED),
    "windowed": partial(training, WINDOWED, DECILES, stock=PADDED, stock_unpadded=UNPADDED),
    "extract": extraction,
}


def measured(contest: Contest, peak_tflops: float | None) -> Iterator[dict[str, Any]]:
    """Each side does all its work twice. The first time compiles and warms up."""
    answers = {}
    for name, side in contest.sides.items():
        first, _ = timed(side())
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        # Every side ends by copying its answer to the host, so the GPU has finished by then.
        seconds, answer = timed(side())
        answers[name] = np.ravel(answer)
        if not (error := np.linalg.norm(answers[name] - answers["ours"]) / np.linalg.norm(answers[name])) < TOLERANCE:
            raise AssertionError(f"{name} differs from ours by {error:.2%}")
        tflops = contest.flops / seconds / 1e12
        yield {
            "side": name,
            "tokens_per_second": round(contest.tokens / seconds),
            "peak_mb": round(torch.cuda.max_memory_allocated() / 2**20),
            "tflops": round(tflops, 1),
            "utilization": round(tflops / peak_tflops, 3) if peak_tflops else None,
            "warm_up_seconds": round(first - seconds, 1),
            "relative_error": round(float(error), 5),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--peak-tflops", type=float, help=f"in bfloat16, for a card other than {list(PEAK_TFLOPS)}")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, f"torch {torch.__version__} sees no GPU.\n")
    card, rows = torch.cuda.get_device_name(DEVICE), []
    peak = options.peak_tflops or next((tflops for name, tflops in PEAK_TFLOPS.items() if name in card), None)
    # These few steps stand for a long job, which would be compiled.
    compilation.MIN_FLOPS = 0
    for name in options.only:
        # As in a job of its own, which has compiled for no other shapes.
        torch.compiler.reset()
        for row in measured(CONTESTS[name](), peak):
            print(name, row, flush=True)
            rows.append({"name": name, **row, "card": card, "torch": torch.__version__})
    write_csv(rows, list(rows[0]), "results/gpu_benchmarks.csv", "synthetic")


if __name__ == "__main__":
    main()
