# Patch Snakemake's Slurm plugins where they have no setting: to notice lost jobs, and to keep SLURM_CONF.

import asyncio
import math
import shlex
import subprocess
import time
from types import SimpleNamespace

from repbench.pipeline.slurm import CONF_VARIABLES, JobStates, job_id

RECEIPTS = "REPBENCH_RECEIPTS"
# The plugins drop nearly all SLURM_ variables: before srun, and before sbatch if Snakemake itself runs in a job.
SLURM_CONF = {name: os.environ[name] for name in CONF_VARIABLES if name in os.environ}


def watch_jobs(executor):
    """Answer the plugin's queries. By itself it waits for ever on a job that has vanished or was pre-empted."""
    import snakemake_executor_plugin_slurm as plugin

    if not isinstance(executor, plugin.Executor):
        return
    os.environ[RECEIPTS] = executor.tmpdir
    states = JobStates(
        executor.run_uuid, Path(executor.tmpdir), workflow.execution_settings.latency_wait, logger.warning
    )
    check, active = executor.check_active_jobs, []

    def check_active_jobs(jobs):
        active[:] = [job.external_jobid for job in jobs]
        return check(jobs)

    async def query_job_status(*_):
        # Never None, on which the plugin would forget all its jobs.
        began = time.monotonic()
        found = await asyncio.to_thread(states.poll, active, list(executor._submitted_job_clusters))
        return found, time.monotonic() - began

    executor.check_active_jobs, plugin.query_job_status = check_active_jobs, query_job_status
    # Else it would say at each poll that it turns to sacct, where Slurm soon forgets a job.
    plugin.get_min_job_age = lambda: math.inf


def wrap_srun():
    """Within a job: give srun its cluster's config, and leave a receipt if it succeeds."""
    import snakemake_executor_plugin_slurm_jobstep as jobstep

    def popen(command, env, **options):
        if RECEIPTS in os.environ:
            command += f" && touch {shlex.quote(os.path.join(os.environ[RECEIPTS], job_id(os.environ)))}"
        return subprocess.Popen(command, env={**env, **SLURM_CONF}, **options)

    jobstep.subprocess = SimpleNamespace(**{**vars(subprocess), "Popen": popen})


def keep_conf_for_sbatch():
    """When Snakemake itself runs in a job: give sbatch its cluster's config."""
    import snakemake_executor_plugin_slurm as plugin

    delete = plugin.delete_slurm_environment

    def delete_all_but_conf():
        delete()
        os.environ.update(SLURM_CONF)

    plugin.delete_slurm_environment = delete_all_but_conf


if "SLURM_JOB_ID" in os.environ:
    if workflow.is_main_process:
        keep_conf_for_sbatch()
    else:
        wrap_srun()
