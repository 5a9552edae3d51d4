"""A real Slurm of one node on loopback, with stand-in GPUs. It runs as whoever starts it, from a folder of its own."""

import getpass
import os
import re
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from helpers.workflow import environment, wait_for

# Slurm wants a device file for each GPU, and any will do.
STAND_IN_GPUS = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random")
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={folder}/bin/hide_gpus
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=30
MinJobAge={min_job_age}
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=128000 Gres=gpu:4
PartitionName=main Nodes=ALL Default=YES State=UP PriorityTier=1 PreemptMode=OFF
PartitionName=accelerated Nodes=ALL State=UP PriorityTier=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
"""


@dataclass(frozen=True)
class Cluster:
    folder: Path
    environment: dict

    def run(self, *command):
        return subprocess.run(command, env=self.environment, capture_output=True, text=True).stdout

    def jobs(self):
        """Slurm's own record of every job, oldest first."""
        lines = self.run("scontrol", "show", "job", "--oneliner").splitlines()
        jobs = [dict(re.findall(r"(?:^| )([\w/:]+)=(\S*)", line)) for line in lines if line.startswith("JobId")]
        return sorted(jobs, key=lambda job: int(job["JobId"]))

    @contextmanager
    def paused(self):
        """The default partition takes jobs, and starts none."""
        self.run("scontrol", "update", "PartitionName=main", "State=DOWN")
        try:
            yield
        finally:
            self.run("scontrol", "update", "PartitionName=main", "State=UP")


def write_command(path, line):
    """By a rename, since the command that it replaces may be running."""
    new = path.with_suffix(".new")
    new.write_text(f"#!/bin/sh\n{line}\n")
    new.chmod(0o755)
    new.replace(path)


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return [server.getsockname()[1] for server in (first, second)]


@contextmanager
def running_cluster(min_job_age=3600):
    """Slurm forgets a job that many seconds after its end."""
    with ExitStack() as stack:
        # A socket's path must be short, and munge must be able to reach it.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        folder.chmod(0o755)
        cluster = Cluster(folder, _configure(folder, min_job_age))

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(subprocess.Popen(command, env=cluster.environment, stdout=log, stderr=log))
            stack.callback(daemon.terminate)
            return daemon

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munge = start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists, munge, seconds=60)
        start("slurmctld", "-D")
        node = start("slurmd", "-D", "-N", "localhost")
        try:
            wait_for(lambda: "idle" in cluster.run("sinfo", "--noheader", "--format=%T").split(), node, 60, pause=0.5)
            yield cluster
        finally:
            # pytest shows these if a test fails.
            print(*(log.read_text()[-2000:] for log in folder.glob("*.log")), sep="\n")
            cluster.run("scancel", f"--user={getpass.getuser()}")
            wait_for(lambda: not cluster.run("squeue", "--noheader"), seconds=90, pause=0.5)


def _configure(folder, min_job_age):
    """Write the cluster's files, and return the environment in which Slurm's commands speak to it and no other."""
    for name in ("state", "spool", "bin"):
        (folder / name).mkdir()
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    settings = SETTINGS.format(folder=folder, user=getpass.getuser(), ports=free_ports(), min_job_age=min_job_age)
    (folder / "slurm.conf").write_text(settings)
    (folder / "gres.conf").write_text("".join(f"Name=gpu File={file}\n" for file in STAND_IN_GPUS))
    # Slurm's own numbers for the stand-ins might be real GPUs.
    write_command(folder / "bin" / "hide_gpus", "echo export CUDA_VISIBLE_DEVICES=")
    # There is no accounting database, and the plugin asks it whether the account exists.
    write_command(folder / "bin" / "sacctmgr", "echo our_lab")
    outside = {name: value for name, value in environment().items() if not name.startswith(("SLURM", "SBATCH"))}
    return {**outside, "SLURM_CONF": f"{folder}/slurm.conf", "PATH": f"{folder}/bin:{os.environ['PATH']}:/usr/sbin"}
