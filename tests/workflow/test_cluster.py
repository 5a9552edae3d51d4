"""The shipped profile on a real Slurm. Most runs follow each other in one folder."""

import re
import subprocess
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import yaml
from safetensors.numpy import load_file

from helpers.hospitals import ROOT
from helpers.notes import small_bert
from helpers.slurm_cluster import running_cluster, write_command
from helpers.workflow import command, snakemake, snakemakes_logs, succeeded, text_of, wait_for
from repbench.pipeline.status import status

pytestmark = pytest.mark.slurm

# Two arms that are one representation. `broken` is interrupted twice, and `whole` is not.
ARM = {"time": "rope", "budget": {"epochs": 12}}
CONFIG = {
    "experiments": ["pair"],
    "experiment_definitions": {"pair": {"arms": ["whole", "broken"], "reference": "whole"}},
    "arms": {"whole": ARM, "broken": ARM, "wild": {"time": "rope", "learning_rate": 1e30}},
    "synthetic": {"patients": 150},
    "shards": 2,
    "baselines": [],
}
WILD, BROKEN, WHOLE = (f"results/arms/{arm}/seed-42/checkpoint" for arm in ("wild", "broken", "whole"))
NOTES = "results/notes/arms/mortality/htn/seed-42/checkpoint"
RESULTS = ["results/tables/metrics.csv", "results/tables/models.csv", "results/figures/pair_sweep.pdf"]
GPU_RULES = {"train", "hidden_states", "notes_train"}
# The others ask for the size's 15.
MINUTES = {"train": 30, "notes_train": 30, "probe": 11, "labels": 11}


def filled_in(profile):
    """As a user would: an account, the partition with the GPUs, and a lower limit on time."""
    for old, new in [
        ('slurm_account: ""', "slurm_account: our_lab"),
        ('slurm_partition: ""  # The partition with the GPUs.', "slurm_partition: accelerated"),
        ("runtime: 2880", "runtime: 75"),
    ]:
        assert old in profile
        profile = profile.replace(old, new)
    return profile


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "profile").mkdir()
    (folder / "profile" / "config.yaml").write_text(filled_in((ROOT / "profiles/slurm/config.yaml").read_text()))
    return folder


@contextmanager
def workflow(cluster, folder, *arguments, **config):
    """Start Snakemake, and wait for it at the end. What this yields then has its exit status and its jobs."""
    (folder / "pair.yaml").write_text(yaml.safe_dump(CONFIG))
    options = ["--configfile", folder / "pair.yaml", "--slurm-init-seconds-before-status-checks", "1"]
    line = command(folder, *arguments, *options, "--seconds-between-status-checks", "1", **config)
    earlier = len(cluster.jobs())
    with (folder / "console.txt").open("w") as console:
        process = subprocess.Popen(line, stdout=console, stderr=console, cwd=ROOT, env=cluster.environment)
    run = SimpleNamespace(process=process, jobs=lambda: [job for job in cluster.jobs()[earlier:] if "Comment" in job])
    try:
        yield run
        run.status = process.wait(timeout=900)
    finally:
        process.kill()
        print(text_of(folder / "console.txt")[-5000:])
    run.records = [{**job, "rule": re.match(r"rule_(.+?)(_wildcards|$)", job["Comment"])[1]} for job in run.jobs()]


@pytest.fixture(scope="module")
def without_gpu(cluster, folder):
    """The profile as it is shipped, on a node whose GPUs torch can't see."""
    with workflow(cluster, folder, WILD, "--profile", "profiles/slurm", "--retries", "0", gpus=2) as run:
        pass
    run.log = text_of(folder / "results/logs/gpu_check.log")
    return run


@pytest.fixture(scope="module")
def interrupted(cluster, folder, without_gpu):
    """One training, first cancelled and then pre-empted."""
    log = folder / "results/logs/train/broken/seed-42.log"
    with workflow(cluster, folder, BROKEN, "--profile", folder / "profile", allow_cpu="true") as run:
        wait_for(lambda: "steps at rate" in text_of(log), run.process)
        (folder / "pair.yaml").write_text(
            yaml.safe_dump({**CONFIG, "arms": {"whole": ARM, "broken": {"time": "rope"}}})
        )
        cluster.run("scancel", run.jobs()[0]["JobId"])
        wait_for(lambda: "Resuming" in text_of(log), run.process)
        cluster.run("sbatch", "--partition=urgent", "--gpus=4", "--mem=1", "--output=/dev/null", "--wrap=true")
    run.logs = [*(text_of(Path(job["StdOut"])) for job in run.records[:-1]), text_of(log)]
    return run


@pytest.fixture(scope="module")
def everything(cluster, folder, interrupted):
    config = {"allow_cpu": "true", "notes_bert": small_bert(folder / "bert")}
    with workflow(
        cluster, folder, *RESULTS, WILD, NOTES, "--profile", folder / "profile", "--retries", "0", **config
    ) as run:
        pass
    return run


def asked(job):
    return job["Partition"], job.get("TresPerJob"), job["MinMemoryNode"], job["TimeLimit"]


def test_a_job_that_was_given_gpus_and_sees_none_fails(without_gpu):
    (check,) = (job for job in without_gpu.records if job["rule"] == "gpu_check")
    preparing = [job for job in without_gpu.records if job is not check]
    assert "train" not in {job["rule"] for job in preparing}
    assert {job["JobState"] for job in preparing} == {"COMPLETED"}
    assert (without_gpu.status, check["JobState"]) == (1, "FAILED")
    assert without_gpu.log.count("This job was given 2 GPUs, but torch sees 0") == 1
    assert asked(check) == ("main", "gres:gpu:2", "8000M", "00:30:00")
    assert (check["NumNodes"], check["NumTasks"], check["CPUs/Task"]) == ("1", "1", "2")


def test_a_job_joins_one_shard_and_a_job_tokenizes_all(without_gpu):
    rules = [job["rule"] for job in without_gpu.records]
    assert (rules.count("events"), rules.count("timelines")) == (2, 1)


def test_sixteen_independent_jobs_are_submitted_together(cluster, folder, without_gpu):
    """Together they ask for four times the profile's limits. With allow_cpu, they wait for no GPU check."""
    targets = [f"results/arms/whole/seed-{seed}/checkpoint" for seed in range(16)]
    arguments = *targets, "--profile", "profiles/slurm", "--retries", "0"
    sizes = "{tiny: {resources: {training_minutes: 720, mem_mb: 32000}}}"
    with cluster.paused(), workflow(cluster, folder, *arguments, sizes=sizes, allow_cpu="true") as run:
        wait_for(lambda: len(run.jobs()) == 16, run.process, pause=0.5)
        waiting = run.jobs()
        cluster.run("scancel", *(job["JobId"] for job in waiting))
    requests = Counter((job["JobState"], *asked(job)) for job in waiting)
    assert requests == {("PENDING", "main", "gres:gpu:1", "32000M", "12:00:00"): 16}


def test_a_retry_asks_for_more_up_to_the_profiles_limit(interrupted):
    assert [job["JobState"] for job in interrupted.records] == ["CANCELLED", "PREEMPTED", "COMPLETED"]
    assert [asked(job)[2:] for job in interrupted.records] == [
        ("4000M", "00:30:00"),
        ("8000M", "01:00:00"),
        ("12000M", "01:15:00"),
    ]


def test_each_attempt_goes_on_from_the_step_at_which_the_last_was_stopped(interrupted):
    stops = [re.search(r"stopped the training after step (\d+) of (\d+)", log).groups() for log in interrupted.logs[:2]]
    resumed = [re.search(r"Resuming after step (\d+)", log)[1] for log in interrupted.logs[1:]]
    assert resumed == [step for step, _ in stops]
    assert 0 < int(resumed[0]) < int(resumed[1]) < int(stops[0][1])
    assert interrupted.status == 0


def test_neither_the_interruptions_nor_a_config_edited_meanwhile_change_the_weights(folder, everything):
    assert "rule_train_wildcards_broken_42" not in [job["Comment"] for job in everything.records]
    whole, broken = (load_file(folder / arm / "model.safetensors") for arm in (WHOLE, BROKEN))
    np.testing.assert_equal(broken, whole)


def test_only_training_and_extraction_ask_for_gpus_and_trivial_jobs_stay_local(everything):
    for job in everything.records:
        expected = ("accelerated", "gres:gpu:1") if job["rule"] in GPU_RULES else ("main", None)
        assert asked(job) == (*expected, "4000M", f"00:{MINUTES.get(job['rule'], 15)}:00")
        assert job["Account"] == "our_lab"
    submitted = {job["rule"] for job in everything.records}
    assert {*GPU_RULES, "probe", "evaluate"} <= submitted
    assert not {"notes_pretrained", "figure", "metrics_tables", "models_tables"} & submitted


def test_one_failed_arm_does_not_stop_the_others(folder, everything):
    failed = [job["Comment"] for job in everything.records if job["JobState"] != "COMPLETED"]
    assert (everything.status, failed) == (1, ["rule_train_wildcards_wild_42"])
    assert set(pl.read_csv(folder / "results/tables/metrics.csv")["arm"]) == {"whole", "broken"}
    assert (folder / "results/figures/pair_sweep.pdf").exists()


def test_jobs_that_vanish_while_squeue_is_down_end_as_they_really_did(tmp_path):
    """Of three jobs, two are cancelled and one succeeds. sacct knows only of the first."""
    config = {"shards": 3, "synthetic": "{patients: 150}"}
    succeeded(snakemake(tmp_path, "results/cohort/admissions.parquet", **config))
    targets = [f"results/cohort/events/{shard}.parquet" for shard in range(3)]
    arguments, console = (*targets, "--profile", "profiles/slurm", "--latency-wait", "1"), tmp_path / "console.txt"

    def submitted():
        return Counter(re.findall(r"submitted with SLURM jobid .*/rule_events/(\d)/", snakemakes_logs(tmp_path)))

    with running_cluster(min_job_age=2) as cluster:
        # As when Snakemake itself runs in a job, where the plugin drops Slurm's variables.
        within_a_job = replace(cluster, environment={**cluster.environment, "SLURM_JOB_ID": "1000"})
        squeue, sacct = (cluster.folder / "bin" / name for name in ("squeue", "sacct"))
        write_command(squeue, "echo Socket timed out >&2; exit 1")
        cluster.run("scontrol", "update", "PartitionName=main", "State=DOWN")
        with workflow(within_a_job, tmp_path, *arguments, shards=3) as run:
            try:
                wait_for(lambda: submitted().total() == 3, run.process)
                first, second, _ = (job["JobId"] for job in sorted(run.jobs(), key=lambda job: job["Comment"]))
                write_command(sacct, f"echo '{first}|CANCELLED by 1000'")
                cluster.run("scancel", first, second)
                cluster.run("scontrol", "update", "PartitionName=main", "State=UP")
                wait_for(lambda: not cluster.jobs(), run.process, pause=0.5)
                wait_for(lambda: "squeue failed: Socket timed out" in text_of(console), run.process)
                assert submitted().total() == 3
                assert "is going: 0 of 3 jobs done" in status(tmp_path / "results")
            finally:
                squeue.unlink()
    assert (run.status, submitted()) == (0, {"0": 2, "1": 2, "2": 1})
    assert f"'{first}' failed, SLURM status is: 'CANCELLED'" in text_of(console)
    assert re.findall(r"Slurm no longer runs job (\d+)", text_of(console)) == [second]
