# Show a run's progress in place of Snakemake's log, which still goes to its file. A dry run prints as usual.

import atexit
import logging

from snakemake_interface_logger_plugins.common import LogEvent

from repbench.io.logs import QUIET_VARIABLE
from repbench.pipeline.console import Console
from repbench.pipeline.journal import Job, Journal
from repbench.pipeline.status import STAGES
from repbench.report.wording import NO_GO

OUTPUT = workflow.output_settings
SNAKEMAKE_CONSOLE = next((each for each in logger.handlers if each.name == "DefaultStreamHandler"), None)
# Whoever gives one of these options wants Snakemake's own output.
HAS_OUR_CONSOLE = SNAKEMAKE_CONSOLE and not (OUTPUT.dryrun or OUTPUT.verbose or OUTPUT.quiet or OUTPUT.printshellcmds)
# Snakemake's words for a failed job, whose cause the console gives in one line.
ABOUT_A_FAILURE = re.compile(
    "CalledProcessError|Exiting because a job|At least one job did not|Removing output files of failed job"
)
ABOUT_STOPPING = re.compile("Terminating processes|Will exit after")


class ConsoleHandler(logging.Handler):
    """Tells the console what Snakemake logs."""

    def start(self, console, jobs_by_id):
        self.console, self.jobs = console, jobs_by_id
        console.start()
        atexit.register(console.close)
        logger.addHandler(self)

    def emit(self, record):
        # Snakemake would answer an error here by cancelling every job.
        try:
            self.relay(record)
        except Exception:
            self.handleError(record)

    def relay(self, record):
        event, text = getattr(record, "event", None), str(record.msg)
        job = self.jobs.get(getattr(record, "jobid", getattr(record, "job_id", None)))
        if job and event == LogEvent.JOB_INFO:
            self.console.job_started(job)
        elif job and event == LogEvent.JOB_FINISHED:
            self.console.job_finished(job)
        elif job and event == LogEvent.JOB_ERROR:
            self.console.job_failed(job, (record.rule_msg or "").partition("For further")[0].strip())
        elif (record.levelno >= logging.WARNING and not ABOUT_A_FAILURE.search(text)) or ABOUT_STOPPING.match(text):
            self.console.warn(text)


console_handler = ConsoleHandler()


def is_shown_before_start(record):
    """All but the banner and the tables of jobs and resources."""
    event = getattr(record, "event", None)
    is_table = event in (LogEvent.WORKFLOW_STARTED, LogEvent.RESOURCES_INFO, LogEvent.RUN_INFO)
    return not (is_table or str(record.msg).startswith(("Using shell", "Conda environments: ignored", "host: ")))


def start_console():
    if workflow.touch or workflow.remote_execution_settings.immediate_submit:
        return
    stages, jobs = list(STAGES.values()), {}
    for job in workflow.dag.needrun_jobs():
        if job.log:
            stage = STAGES.get(Path(str(job.rule.snakefile)).stem, stages[-1])
            jobs[workflow.dag.jobid(job)] = Job(
                str(job.log[0]), job.rule.name, stage, runs_a_model=is_gpu_rule(job.rule)
            )
    pages = [str(file) for job in workflow.dag.jobs for file in job.output if file.endswith(".html")]
    reports = sorted((page for page in pages if page.endswith("report.html")), key=len, reverse=True)
    in_order = sorted(jobs.values(), key=lambda job: stages.index(job.stage))
    is_of_notes = all(job.log.startswith(f"{RESULTS}/notes/") for job in in_order)
    journal = Journal.begin(RESULTS, this_run.notes.data_name if is_of_notes else DATA, reports or pages, in_order)
    if HAS_OUR_CONSOLE:
        SNAKEMAKE_CONSOLE.addFilter(lambda record: False)
        if workflow.local_exec:
            os.environ[QUIET_VARIABLE] = "1"
    console_handler.start(Console(journal, SNAKEMAKE_CONSOLE.stream if HAS_OUR_CONSOLE else None), jobs)
    repeat_preflight_warning()


def repeat_preflight_warning():
    """The preflight job warns of too few cases when it runs, which may have been in an earlier call."""
    for job in workflow.dag.jobs:
        is_earlier = job.name == "preflight" and not workflow.dag.needrun(job) and os.path.exists(job.output.text)
        if is_earlier and NO_GO in Path(job.output.text).read_text(encoding="utf-8"):
            console_handler.console.warn(f"Warning: {NO_GO} {job.output.page} finds too few cases to compare arms by.")


def finish_console(succeeded, log_files):
    if console_handler in logger.handlers:
        console_handler.console.finish(succeeded, ", ".join(map(os.path.relpath, log_files)))


if workflow.is_main_process and HAS_OUR_CONSOLE:
    SNAKEMAKE_CONSOLE.addFilter(is_shown_before_start)
