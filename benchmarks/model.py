"""Training and extraction on the CPU, on the demo's timelines, against stock transformers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks import stages, stock
from benchmarks.inputs import Inputs
from benchmarks.measure import CORES, TRIES, Measured, require_agreement, seconds, timed
from repbench.io.memory import peak_mb
from repbench.model.extract import hidden_states
from repbench.model.network import initial_model
from repbench.model.pretrain import Pretraining
from repbench.model.schedule import PASSES_PER_STEP, epoch_flops, split_into_steps
from repbench.model.sequences import Windowed
from repbench.model.settings import Training
from repbench.training.device import has_bfloat16_cpu

CPU, ARM, RATE = torch.device("cpu"), "discrete_tt", 1e-3
# At the paper's width, two cores would need minutes for these few samples.
NARROWER_BY = 4
WINDOWS, EXTRACTED_SAMPLES = 96, 96
PEAK_MATRIX_SIZE, PEAK_TRIES = 2048, 10


def small_training() -> Training:
    torch.set_num_threads(CORES)
    return Training.from_dict(stages.planned(size="small").training(ARM))


def narrow_training() -> Training:
    torch.set_num_threads(CORES)
    training = Training.from_dict(stages.planned().training(ARM))
    widths = {
        name: getattr(training.architecture, name) // NARROWER_BY for name in ("hidden_size", "mlp_size", "heads")
    }
    return replace(training, architecture=replace(training.architecture, **widths))


def train(inputs: Inputs) -> list[Measured]:
    timelines, training = inputs.demo_timelines(ARM), small_training()
    epoch = Windowed(timelines, timelines.rows_in("train"), training.architecture.context, np.random.default_rng(0))
    # Evenly spaced by length, so that these few windows hold the same share of padding as the epoch.
    by_length = np.argsort(epoch.sizes()[0], kind="stable")
    epoch.windows = epoch.windows[np.sort(by_length[np.int64((np.arange(WINDOWS) + 0.5) * len(epoch) / WINDOWS)])]
    tokens = epoch.sizes()[0].sum()
    print(f"  {tokens:,} real tokens, which fill {tokens / WINDOWS / training.architecture.context:.0%} of the windows")

    def timed_on(work: Callable[[Pretraining], list[float]]) -> tuple[float, list[float]]:
        task = Pretraining(timelines, training, RATE, 0, CPU)
        task.schedule.steps = [(epoch, step) for step in split_into_steps(epoch, training)]
        task.max_steps = len(task.schedule.steps)
        return timed(partial(work, task))

    sides = (stock.our_training, partial(stock.train, padded=True), partial(stock.train, padded=False))
    tries, memory = [timed_on(sides[0])], peak_mb()
    tries += map(timed_on, (sides * TRIES)[1:])
    ours, padded, unpadded = (min(tries[side :: len(sides)]) for side in range(len(sides)))
    apart = np.abs(np.array([padded[1], unpadded[1]]) / ours[1] - 1).max()
    require_agreement("The largest relative difference in a step's loss", apart, 0.01 if has_bfloat16_cpu() else 1e-4)
    flops = PASSES_PER_STEP * epoch_flops(training.architecture, timelines.layout, epoch).sum()
    for dtype in (torch.float32, *[torch.bfloat16] * has_bfloat16_cpu()):
        peak = peak_flops(dtype)
        print(f"  We reach {flops / ours[0] / peak:.0%} of this CPU's peak of {peak / 1e9:.0f} GFLOP/s in {dtype}")
    return [Measured("train", ours[0], padded[0], memory), Measured("train_unpadded", ours[0], unpadded[0], memory)]


def peak_flops(dtype: torch.dtype) -> float:
    """The best speed of one large matrix product."""
    matrix = torch.randn(PEAK_MATRIX_SIZE, PEAK_MATRIX_SIZE).to(dtype)
    return 2 * PEAK_MATRIX_SIZE**3 / min(seconds(partial(torch.mm, matrix, matrix)) for _ in range(PEAK_TRIES))


def extract(inputs: Inputs) -> list[Measured]:
    timelines = inputs.demo_early_timelines(ARM, EXTRACTED_SAMPLES)
    model = initial_model(narrow_training().architecture, timelines.layout, 0)
    (ours, table), memory, rows = timed(partial(hidden_states, model, timelines, CPU)), peak_mb(), []
    for name, by_length in (("extract", False), ("extract_by_length", True)):
        baseline, states = timed(partial(stock.extract, model, timelines, CPU, by_length))
        require_agreement("The largest difference in a state", np.abs(states - table["state"].to_pylist()).max(), 1e-4)
        rows.append(Measured(name, ours, baseline, memory))
    return rows
