# repbench: which representation of clinical events should a model be trained on?

import os
from pathlib import Path


configfile: Path(workflow.basedir) / "config" / "config.yaml"


# `repbench run` names the config that `repbench init` wrote.
if os.environ.get("REPBENCH_CONFIG") and workflow.is_main_process:

    configfile: os.environ.get("REPBENCH_CONFIG")


# These set up Snakemake, and define no rule.
include: "workflow/rules/setup/common.smk"
include: "workflow/rules/setup/resources.smk"
include: "workflow/rules/setup/inputs.smk"
include: "workflow/rules/setup/slurm.smk"
include: "workflow/rules/setup/metadata.smk"
include: "workflow/rules/setup/console.smk"
include: "workflow/rules/setup/forking.smk"
# The stages, in the order in which data passes through them.
include: "workflow/rules/cohort.smk"
include: "workflow/rules/tokens.smk"
include: "workflow/rules/model.smk"
include: "workflow/rules/checks.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/readouts.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/notes.smk"
include: "workflow/rules/notes_report.smk"


if this_run.transfer:

    include: "workflow/rules/transfer.smk"


if settings.notes_with_events:

    include: "workflow/rules/notes_with_events.smk"


# What all rules have in common is set here, once.
add_code_fingerprints()
set_conda_environments()
place_gpu_rules()


onstart:
    begin_records()
    start_console()
    if workflow.local_exec:
        # The limit on submissions starts a timer for each finished job, and together they take a fifth of a core.
        workflow.scheduler.job_rate_limiter = None
        fork_jobs()
    else:
        watch_jobs(workflow.scheduler._executor)


onsuccess:
    end_records(succeeded=True)
    finish_console(succeeded=True, log_files=log)


onerror:
    end_records(succeeded=False)
    finish_console(succeeded=False, log_files=log)


rule all:
    """The preflight page, and every table and figure of the chosen experiments."""
    default_target: True
    input:
        "results/preflight.html",
        REPORTED,


rule notes:
    """The models of clinical notes: every table and figure of the chosen notes_experiments."""
    input:
        NOTES_REPORTED,
