"""What a job's state is taken to be, with stand-ins for squeue and sacct."""

import os
from types import SimpleNamespace

import pytest

from helpers.slurm_cluster import write_command
from repbench.pipeline import slurm
from repbench.pipeline.slurm import JobStates, job_id

NO_ACCOUNTING = "echo Slurm accounting storage is disabled >&2; exit 1"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "receipts").mkdir()
    cluster = SimpleNamespace(now=0, warnings=[], receipts=tmp_path / "receipts")
    states = JobStates("run", cluster.receipts, 60, cluster.warnings.append, lambda: cluster.now)

    def poll(seconds, squeue="true", sacct=NO_ACCOUNTING, clusters=()):
        write_command(tmp_path / "squeue", squeue)
        write_command(tmp_path / "sacct", sacct)
        cluster.now = seconds
        return states.poll(["7"], clusters).get("7")

    cluster.poll = poll
    return cluster


@pytest.mark.parametrize(
    ("listed", "state"), [("RUNNING", "RUNNING"), ("PENDING", "PENDING"), ("PREEMPTED", "CANCELLED")]
)
def test_a_listed_job_has_the_state_that_squeue_gives(cluster, listed, state):
    assert [cluster.poll(time, f"echo '7|{listed}'", "echo '7|FAILED'") for time in (0, 1000)] == [state, state]


@pytest.mark.parametrize(
    ("recorded", "state"), [("COMPLETED", "COMPLETED"), ("CANCELLED by 1000", "CANCELLED"), ("TIMEOUT", "TIMEOUT")]
)
def test_a_vanished_job_ends_as_sacct_says(cluster, recorded, state):
    assert cluster.poll(0, sacct=f"echo '7|{recorded}'") == state


@pytest.mark.parametrize("sacct", [NO_ACCOUNTING, "true", "echo '7|RUNNING'", "echo '7|NODE_FAIL'", "echo '7|'"])
def test_where_sacct_knows_no_end_a_vanished_job_fails_after_the_wait(cluster, sacct):
    assert [cluster.poll(time, sacct=sacct) for time in (0, 60, 61)] == [None, None, "FAILED"]


def test_a_receipt_that_shows_late_is_a_success(cluster):
    assert cluster.poll(0) is None
    (cluster.receipts / "7").touch()
    assert cluster.poll(1000) == "COMPLETED"


@pytest.mark.parametrize(
    ("squeue", "warning"), [("echo Socket timed out >&2; exit 1", "Socket timed out"), ("exec sleep 60", "no answer")]
)
def test_a_failing_or_slow_squeue_ends_no_job(cluster, monkeypatch, squeue, warning):
    if "sleep" in squeue:
        monkeypatch.setattr(slurm, "QUERY_SECONDS", 0.1)
    assert [cluster.poll(time, squeue) for time in (0, 1000)] == [None, None]
    assert [warning in line for line in cluster.warnings] == [True, True]


def test_a_job_whose_node_failed_fails_unless_it_is_requeued(cluster):
    listed = {0: "NODE_FAIL", 50: "PENDING", 100: "NODE_FAIL", 200: "NODE_FAIL"}
    states = [cluster.poll(time, f"echo '7|{state}'") for time, state in listed.items()]
    assert states == ["NODE_FAIL", "PENDING", "NODE_FAIL", "FAILED"]


def test_neither_the_users_filters_nor_another_cluster_hide_a_job(cluster, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "short")
    squeue = """case "$SQUEUE_PARTITION:$*" in :*--clusters=far*) printf 'CLUSTER: far\\n7|RUNNING\\n';; esac"""
    assert cluster.poll(0, squeue, clusters=["far"]) == "RUNNING"


def test_a_task_of_an_array_has_the_id_that_squeue_gives_it():
    assert job_id({"SLURM_JOB_ID": "9", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2"}) == "7_2"
