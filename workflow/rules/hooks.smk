from collections import Counter

from repbench.runs.record import begin_record, end_record
from repbench.runs.superseded import SUPERSEDED, remove_summaries, set_aside, what_differs

records = []

if workflow.is_main_process:
    for warning in plan.warnings:
        logger.warning(warning)
    if difference := what_differs(this_run, RESULTS):
        logger.warning(f"results/ was made with {difference}. A run first moves that to {RESULTS / SUPERSEDED}.")


def fail_preempted_jobs():
    """The plugin waits for ever on a job that was pre-empted and not requeued. As a failure, it is retried."""
    import snakemake_executor_plugin_slurm as plugin

    query = plugin.query_job_status

    async def query_again(*arguments):
        states, seconds = await query(*arguments)
        return states and {job: state.replace("PREEMPTED", "CANCELLED") for job, state in states.items()}, seconds

    plugin.query_job_status = query_again


onstart:
    dag = workflow.dag
    if what_differs(this_run, RESULTS):
        up_to_date = [Path(file) for job in dag.jobs if not dag.needrun(job) for file in [*job.output, *job.log]]
        logger.warning(f"Moved the earlier results to {set_aside(RESULTS, up_to_date)}.")
    if not workflow.touch:
        remove_summaries(RESULTS, [list(map(Path, job.output)) for job in dag.needrun_jobs()])
    records.append(begin_record(this_run, RESULTS, Counter(job.name for job in dag.needrun_jobs()), workflow.touch))
    this_run.hand_to_jobs(records[0].stem)
    if workflow.local_exec:
        # The limit on submissions starts a timer for each finished job, and together they take a fifth of a core.
        workflow.scheduler.job_rate_limiter = None
    else:
        fail_preempted_jobs()


onsuccess:
    end_record(this_run, records[0], succeeded=True)


onerror:
    end_record(this_run, records[0], succeeded=False)
