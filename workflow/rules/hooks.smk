from collections import Counter

from repbench.pipeline.run_record import begin_record, end_record
from repbench.pipeline.superseded import SUPERSEDED, earlier_release, remove_summaries, set_aside, what_differs

records = {}  # The outputs that are due, by the path of their record.

if workflow.is_main_process:
    # Snakemake has not told us the targets yet, and a dry run should warn too.
    named = [word for word in sys.argv if word in ("all", "notes") or word.startswith(f"{RESULTS}/")]
    targets = [RESULTS / name if name == "notes" else Path(name) for name in named or ["all"]]
    for part, warnings in zip(this_run.parts, (plan.warnings, this_run.notes.warnings)):
        if any(map(part.holds, targets)):
            for warning in warnings:
                logger.warning(warning)
            if difference := what_differs(part, settings.size) or earlier_release(part, this_run.code):
                moved = part.folder / SUPERSEDED
                logger.warning(f"{part.folder}/ was made with {difference}. A run first moves that to {moved}.")


def end_records(succeeded):
    for record, outputs in records.items():
        end_record(this_run, record, succeeded, provenance, outputs)


onstart:
    dag = workflow.dag
    for part in this_run.parts:
        own = [job for job in dag.jobs if job.output and part.holds(Path(job.output[0]))]
        if not (due := list(filter(dag.needrun, own))):
            continue
        if what_differs(part, settings.size) or (not workflow.touch and earlier_release(part, this_run.code)):
            up_to_date = [Path(file) for job in own if not dag.needrun(job) for file in [*job.output, *job.log]]
            logger.warning(f"Moved the earlier results to {set_aside(part.folder, up_to_date, provenance)}.")
        if not workflow.touch:
            remove_summaries(part.folder, [list(map(Path, job.output)) for job in due])
        record = begin_record(this_run, part, Counter(job.name for job in due), workflow.touch)
        records[record] = [Path(file) for job in due for file in job.output]
    if records:
        this_run.hand_to_jobs(next(iter(records)).stem)
    if workflow.local_exec:
        # The limit on submissions starts a timer for each finished job, and together they take a fifth of a core.
        workflow.scheduler.job_rate_limiter = None
    else:
        watch_jobs(workflow.scheduler._executor)


onsuccess:
    end_records(succeeded=True)


onerror:
    end_records(succeeded=False)
