"""How many jobs a run has, and what each asks for, by dry run."""

import re
from collections import Counter

import pytest
import yaml

from helpers.hospitals import ROOT
from helpers.workflow import N_ARMS, N_TOKENIZATIONS, snakemake, succeeded

pytestmark = pytest.mark.workflow

PROBES = "results/arms/deciles_fused/seed-42/probes.csv"


def planned(folder, *arguments, **config):
    """The number of jobs of each rule, and the resources of its last."""
    output = succeeded(snakemake(folder, *arguments, "--dry-run", **config))
    counts, asked = Counter(), {}
    for rule, lines in re.findall(r"^(?:local)?rule (\w+):\n((?:    .*\n)+)", output, re.MULTILINE):
        counts[rule] += 1
        asked[rule] = {"threads": "1", **dict(re.findall(r"\b(threads|mem_mb|runtime|slurm_\w+)(?:=|: )(\w*)", lines))}
    return counts, asked


def test_a_run_of_the_papers_size_has_few_jobs_that_ask_for_the_time_they_need(tmp_path):
    arguments = "all", "--profile", "profiles/slurm", "--cores", "64"
    counts, asked = planned(tmp_path, *arguments, size="paper", shards=131, seeds="[42]")
    assert counts.total() <= 600
    assert (counts["timelines"], counts["train"], counts["probe"]) == (N_TOKENIZATIONS, N_ARMS, N_ARMS)
    # Ten minutes, and for each of the 131 shards 0.5 (events: one shard; timelines: 8 at a time; labels) or 0.1.
    minutes = {"events": 11, "timelines": 19, "vocabulary": 24, "labels": 76, "train": 720, "choose_rate": 1440}
    assert {rule: int(asked[rule]["runtime"]) for rule in minutes} == minutes
    assert [asked[rule]["mem_mb"] for rule in ("events", "timelines")] == ["4000", "32000"]
    assert asked["timelines"]["threads"] == "8"


@pytest.mark.parametrize(
    ("shards", "per_shard", "all_shards", "threads"), [("auto", "4000", "12000", "3"), (2, "14000", "14000", "1")]
)
def test_a_workstations_memory_admits_several_shards_and_one_large_job(
    tmp_path, shards, per_shard, all_shards, threads
):
    arguments = PROBES, "--profile", "profiles/default", "--cores", "8", "--resources", "mem_mb=14000"
    _, asked = planned(tmp_path, *arguments, size="paper", shards=shards)
    assert [asked[rule]["mem_mb"] for rule in ("events", "timelines", "probe")] == [per_shard, all_shards, "14000"]
    assert asked["timelines"]["threads"] == threads


def test_a_gpu_rule_that_the_profile_does_not_name_runs_where_training_does(tmp_path):
    profile = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
    profile["set-resources"] = {
        "train": {"slurm_partition": "gpus", "slurm_account": "long"},
        "hidden_states": {"slurm_partition": "gpus"},
        "search_trial": {"slurm_partition": "spare"},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(profile))
    _, asked = planned(tmp_path, PROBES, "--profile", tmp_path)
    partitions = [asked[rule]["slurm_partition"] for rule in ("choose_rate", "search_trial", "probe")]
    assert (partitions, asked["choose_rate"]["slurm_account"]) == (["gpus", "spare", ""], "")


def test_threads_change_no_timeline(tmp_path):
    folder = tmp_path / "results/tokens/bins10-fused-tt"
    config = {"shards": 5, "synthetic": "{patients: 150}", "sizes": "{tiny: {resources: {mem_mb: 8000}}}"}
    target = folder.relative_to(tmp_path) / "3.arrow"
    assert (
        "threads: 2"
        in succeeded(snakemake(tmp_path, target, "--printshellcmds", **config)).partition("rule timelines:")[2]
    )
    threaded = {path.name: path.read_bytes() for path in folder.iterdir()}
    succeeded(snakemake(tmp_path, target, "--force", "--set-threads", "timelines=1", **config))
    assert len(threaded) == 10
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == threaded
