"""What the released commit ef16719 stored still opens, and is never overwritten. make.sh tells how it was made."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch

import repbench
from helpers.hospitals import read_meds
from helpers.workflow import failure, snakemake, succeeded
from repbench.io.timelines import Timeline, Timelines
from repbench.model.checkpoint import load_checkpoint
from repbench.model.extract import hidden_states
from repbench.tokens.tokenizer import Tokenizer

HERE = Path(__file__).parent
ARMS = ["discrete_none", "soft_rope"]
TOKENIZATION = "bins10-unfused"
CHECKPOINT = "results/arms/discrete_none/seed-42/checkpoint"

pytestmark = pytest.mark.filterwarnings("ignore:.*not in the arm's cohort")


@pytest.fixture
def released(tmp_path):
    with tarfile.open(HERE / "ef16719.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def stored(released, arm, name):
    return pl.read_parquet(released / "results/arms" / arm / "seed-42" / f"{name}.parquet")


def assert_same_states(found, expected):
    found, expected = found.sort("admission_id"), expected.sort("admission_id")
    assert found["admission_id"].to_list() == expected["admission_id"].to_list() != []
    np.testing.assert_allclose(found["state"].to_numpy(), expected["state"].to_numpy(), atol=1e-5)


def early_parts(whole):
    """That release stored no early timelines, but where each lies within the whole one."""
    bounds = pl.DataFrame(whole.keys).select("prefix_end", "early_start", "early_end").rows()
    parts = [
        Timeline.join([whole[row].part(0, prefix_end), whole[row].part(start, end)])
        for row, (prefix_end, start, end) in enumerate(bounds)
    ]
    table = whole.keys
    for name in Timeline._fields:
        table = table.append_column(name, pa.array([getattr(part, name) for part in parts]))
    return Timelines([table], whole.layout)


@pytest.mark.parametrize("arm", ARMS)
def test_its_timelines_and_checkpoint_give_the_same_states(released, arm):
    timelines = early_parts(Timelines.open([released / "results/tokens" / TOKENIZATION / "0.arrow"]))
    model = load_checkpoint(released / "results/arms" / arm / "seed-42/checkpoint")
    states = pl.DataFrame(hidden_states(model, timelines, torch.device("cpu"), "last"))
    assert_same_states(states, stored(released, arm, "hidden"))


def test_its_tokenizer_has_the_same_tokens_and_breakpoints(released):
    path = released / "results/vocab" / TOKENIZATION / "tokenizer.json"
    tokenizer, content = Tokenizer.load(path), json.loads(path.read_text())
    assert list(tokenizer.vocabulary.names) == content["tokens"]
    assert {code: list(edges) for code, edges in tokenizer.breakpoints.items()} == content["breakpoints"] != {}


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("data", ["results/meds", "new"])
def test_its_export_gives_the_same_states_and_predictions(released, arm, data):
    """The data is either the dataset that it wrote, or the same rows as a user's CSV."""
    (released / "new").mkdir()
    read_meds(released / "results/meds").write_csv(released / "new/rows.csv")
    exported, expected = repbench.load(released / "exports" / arm), stored(released, arm, "predictions")
    assert_same_states(exported.embed(released / data), stored(released, arm, "hidden"))
    both = expected.join(exported.predict(released / data), on=["admission_id", "outcome"])
    assert len(both) == len(expected) > 0
    np.testing.assert_allclose(both["prediction_right"], both["prediction"], rtol=1e-4, atol=1e-5)


def run(folder, *arguments):
    return snakemake(folder, *arguments, "--configfile", HERE / "config.yaml")


def contents(folder, *names):
    files = (path for name in names for path in (folder / name).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.workflow
def test_training_one_arm_anew_sets_all_old_weights_aside(released):
    results = released / "results"
    trained, saved = contents(results, "arms", "vocab"), contents(results, "resume")
    assert sum(path.name == "model.safetensors" for path in trained) == len(ARMS)
    assert sum(path.suffix == ".safetensors" for path in saved) == len(ARMS)

    assert "--no-hooks would overwrite it" in failure(run(released, CHECKPOINT, "--no-hooks"))
    # This leaves a record of the new code, though the weights are still the old ones.
    succeeded(run(released, "results/meds", "--touch"))
    assert contents(results, "arms", "vocab") == trained

    assert "Moved the earlier results" in succeeded(run(released, CHECKPOINT))
    (aside,) = (results / "superseded").iterdir()
    assert contents(aside, "arms", "vocab") == trained
    assert saved.items() < contents(results, "resume").items()
    assert (released / CHECKPOINT / "model.safetensors").is_file()


@pytest.mark.workflow
def test_old_weights_that_lost_their_metadata_stop_the_run(released):
    shutil.rmtree(released / "results/ledger")
    trained = contents(released / "results", "arms")
    assert "This run would delete" in failure(run(released, CHECKPOINT))
    assert contents(released / "results", "arms") == trained != {}
