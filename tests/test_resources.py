"""How many jobs a run has, and what each asks for, by dry run."""

import re
from collections import Counter

import pytest
import yaml

from support import ROOT
from workflow_support import snakemake, succeeded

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
