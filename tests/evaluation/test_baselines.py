"""A baseline is one class and one entry in `BASELINES`."""

import shutil
import subprocess
import sys

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from helpers.hospitals import ROOT, plan
from helpers.workflow import SMALL, failure, jobs_to_run, snakemake, succeeded
from repbench.config.baselines import BASELINES
from repbench.errors import RepbenchError
from repbench.io.frames import read_frame
from repbench.pipeline.fingerprints import code_fingerprint, import_unchanged, module_fingerprint, sources_of

MODULE = """
import polars as pl

from repbench.cohort.events import BODY_SLOT
from repbench.evaluation.baselines.base import Baseline, ModelBaseline
from repbench.evaluation.prediction import Fit


class EventCount(Baseline):
    def transform(self, events):
        counts = pl.concat(block.samples.select("row", "events") for block in events.blocks())
        return counts.sort("row").select("events").to_numpy()


class CountAsScore(EventCount, ModelBaseline):
    def fitter(self, features, training_rows, tasks, seed):
        return lambda outcome, train, tuning: Fit(lambda rows: features[rows, 0] / 1000, None, None, [])


class Leaky(Baseline):
    def transform(self, events):
        counts = pl.concat(events.shards).filter(slot=BODY_SLOT).group_by("admission_id").len()
        rows = events.samples.join(counts, on="admission_id", how="left", maintain_order="left")
        return rows.select(pl.col("len").fill_null(0)).to_numpy()
"""
ENTRIES = """
    "count": BaselineSpec("features", "repbench.evaluation.baselines.mine:EventCount", "the number of events"),
    "score": BaselineSpec("model", "repbench.evaluation.baselines.mine:CountAsScore", "that number as a score"),
    "leaky": BaselineSpec("features", "repbench.evaluation.baselines.mine:Leaky", "the number of all events"),
"""


@pytest.fixture
def extended(tmp_path):
    """A copy of the project with three more baselines."""
    root = tmp_path / "project"
    for name in ("src", "workflow", "config", "profiles", "envs"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "Snakefile", root)
    (root / "src/repbench/evaluation/baselines/mine.py").write_text(MODULE)
    registry = root / "src/repbench/config/baselines.py"
    registry.write_text(registry.read_text().replace("BASELINES = {", "BASELINES = {" + ENTRIES))
    return root


@pytest.mark.workflow
def test_new_baselines_are_run_audited_and_judged(extended, tmp_path):
    config = SMALL | {"root": extended, "baselines": "[count,score,leaky]", "shards": 1, "seeds": "[1]"}
    names = ("count", "score", "leaky")
    files = {name: f"results/arms/{name}_small/seed-1/predictions.parquet" for name in names}
    output = failure(snakemake(tmp_path, *files.values(), "--keep-going", **config))
    assert "Leakage audit of the baseline leaky" in output
    assert not (tmp_path / files["leaky"]).exists()

    # A linear probe on one feature keeps its order or reverses it.
    probed, scored = (read_frame(tmp_path / files[name], "predictions") for name in names[:2])
    outcome = scored.filter(pl.col("label").is_in([0.0, 1.0]).all().over("outcome"), label=1)["outcome"].mode().min()
    aurocs = [roc_auc_score(*rows.filter(outcome=outcome).select("label", "prediction")) for rows in (probed, scored)]
    assert abs(aurocs[0] - 0.5) == pytest.approx(abs(aurocs[1] - 0.5)) != 0

    planned = succeeded(snakemake(tmp_path, "results/tables/small_verdicts.csv", "--dry-run", **config))
    assert all(path in planned.partition("rule verdicts:")[2] for path in files.values())
    assert "rule count:" not in planned


def test_the_gpu_baseline_keeps_the_rule_name_that_the_slurm_profile_lists(tmp_path):
    assert jobs_to_run(tmp_path, "results/arms/untrained_small/seed-42/probes.csv", **SMALL)["untrained_states"] == 1


def test_a_new_entry_changes_no_fingerprint(extended):
    registry = "src/repbench/config/baselines.py"
    assert code_fingerprint(extended / registry) == code_fingerprint(ROOT / registry)


@pytest.mark.parametrize("script", ["train", "notes_train", "probe"])
def test_an_edit_to_a_baseline_reruns_no_training_and_no_probe(script):
    sources = sources_of(ROOT / "workflow" / "scripts" / f"{script}.py")
    assert not [name for name in sources if name.startswith("repbench.evaluation.baselines")]


def test_a_job_refuses_a_baseline_that_was_edited_during_the_run():
    bag, trees = (BASELINES[name].code for name in ("bag_of_tokens", "trees"))
    assert import_unchanged(bag, module_fingerprint(bag)).__name__ == "BagOfTokens"
    with pytest.raises(RepbenchError, match="has changed since this run began"):
        import_unchanged(bag, module_fingerprint(trees))


def test_the_trees_do_not_import_torch():
    modules = "repbench.evaluation.baselines.trees, repbench.checks.baseline_audit"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)


def test_an_unknown_baseline_is_refused_with_a_suggestion():
    with pytest.raises(RepbenchError, match=r"baselines: 'tres' is not defined.*trees"):
        plan(baselines=["tres"])
