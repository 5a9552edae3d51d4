"""The model's size against the paper's Table 6, and what it needs to run."""

import subprocess
import sys

import pytest
import torch

from helpers.hospitals import ROOT, plan
from helpers.models import CPU, WINDOWS, layout_for, small_model, timeline
from repbench.config.components import ENCODERS
from repbench.io.timelines import PAD, Layout
from repbench.model.batching import Batch
from repbench.model.network import EventModel
from repbench.model.settings import Training

TABLE_6 = {
    "deciles_unfused": (19_363, 86_953_984),
    "deciles_fused": (30_535, 98_394_112),
    "ventiles_unfused": (19_373, 86_964_224),
    "ventiles_fused": (39_811, 107_892_736),
    "ventiles_5_10_5_unfused": (19_373, 86_964_224),
    "ventiles_5_10_5_fused": (38_788, 106_845_184),
    "trentiles_unfused": (19_383, 86_974_464),
    "trentiles_fused": (47_519, 115_785_728),
    "trentiles_10_10_10_unfused": (19_383, 86_974_464),
    "trentiles_10_10_10_fused": (46_201, 114_436_096),
    "centiles_unfused": (19_453, 87_046_144),
    "centiles_fused": (83_927, 153_067_520),
    "discrete_none": (19_351, 86_941_696),
    "discrete_tt": (19_363, 86_953_984),
    "discrete_rope": (19_351, 86_941_696),
    "soft_none": (19_351, 86_951_936),
    "soft_tt": (19_363, 86_964_224),
    "soft_rope": (19_351, 86_951_936),
    "xval_none": (19_342, 86_933_505),
    "xval_tt": (19_355, 86_946_817),
    "xval_rope": (19_342, 86_933_505),
    "xval_affine_none": (19_342, 123_517_953),
    "xval_affine_tt": (19_355, 123_544_577),
    "xval_affine_rope": (19_342, 123_517_953),
    "meds": (13_394, 80_841_728),
    "mapped": (13_074, 80_514_048),
    "randomized": (13_074, 80_514_048),
    "freqmatched": (8_781, 76_118_016),
}
PUBLISHED = plan("paper.yaml")


def parameters(planned, arm, vocab_size):
    architecture = Training.from_dict(planned.training(arm)).architecture
    with torch.device("meta"):
        return EventModel(architecture, Layout(vocab_size, 5, planned.settings.arms[arm].bins)).parameter_count()


@pytest.mark.parametrize("arm", PUBLISHED.arms)
def test_table_6(arm):
    vocab_size, expected = TABLE_6[arm]
    assert parameters(PUBLISHED, arm, vocab_size) == expected


def test_affine_xval_shares_the_other_arms_backbone_by_default():
    assert parameters(plan(size="paper"), "xval_affine_none", 19_342) == TABLE_6["xval_none"][1] + 1024


def test_the_model_package_loads_none_of_the_data_libraries():
    modules = "checkpoint", "extract", "gpu_check", "pretrain", "backbones", "objectives"
    blocked = "duckdb", "isal", "polars", "meds", "snakemake", "numba", "matplotlib", "pydantic"
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from repbench.model import {', '.join(modules)}"
    assert subprocess.run([sys.executable, "-c", f"{code}; import benchmarks.gpu"], cwd=ROOT).returncode == 0


def test_pad_and_the_first_token_of_a_sequence_are_not_predicted():
    sequences = [timeline([0] * 5, tokens=[9, 3, PAD, PAD, 2]), timeline([0] * 2, tokens=[2, 9])]
    assert Batch.from_sequences(sequences, "order", CPU).targets.tolist() == [1, 4, 6]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_bfloat16_autocast_is_close_to_float32(encoder):
    model = small_model(layout_for(encoder), encoder=encoder)
    batch = Batch.from_sequences(WINDOWS, "rope", CPU)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        losses = model(batch)
    assert losses.dtype == torch.float32
    torch.testing.assert_close(losses, model(batch), rtol=0.05, atol=0.1)
