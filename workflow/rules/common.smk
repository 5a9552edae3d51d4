import os
import re
import sys

from repbench.errors import RepbenchError
from repbench.plan import Plan
from repbench.runs.code import code_fingerprint

# --directory has already moved us. Jobs that parse this file again inherit where the user typed the command.
if workflow.is_main_process:
    os.environ["REPBENCH_STARTED_IN"] = os.environ.get("PWD", ".")
STARTED_IN = Path(os.environ.get("REPBENCH_STARTED_IN", "."))

try:
    plan = Plan.of(config, CONFIG_FOLDER, search_from=[Path.cwd(), STARTED_IN])
except RepbenchError as error:
    # Snakemake would wrap an exception in a traceback.
    sys.exit(f"Error: {error}")

settings = plan.settings
size = settings.chosen_size
DATA = plan.data_name
RUN = "results/arms/{arm}/seed-{seed}"
STAGE = {"mem_mb": size.resources.mem_mb, "runtime": size.resources.minutes}
TRIVIAL = {"mem_mb": 2000, "runtime": 10}
# A priority, so that the preflight page is there to read while the first arms train.
BEFORE_TRAINING = 1

if workflow.is_main_process:
    for warning in plan.warnings:
        logger.warning(warning)


onstart:
    # The limit on submissions starts a timer for each finished job, and together they take a fifth of a core.
    # Local jobs need no such limit.
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None


CPU_ENV = GPU_ENV = str(Path(workflow.basedir) / "envs" / "cpu.yaml")


def code_of(script):
    return code_fingerprint(Path(workflow.basedir) / "workflow" / "scripts" / f"{script}.py")


def one_of(names):
    return "|".join(re.escape(str(name)) for name in names)


wildcard_constraints:
    arm=one_of(name for name in settings.arms if name not in plan.skipped),
    cohort="all|icu",
    experiment=one_of(name for name in settings.experiment_definitions if plan.arms_of(name)),
    recipe=one_of(settings.recipes),
    seed=r"\d+",
    shard=one_of(plan.shards),
    tokenization=one_of(plan.tokenizations),


def timelines_of(arm):
    return expand("results/tokens/{name}/{shard}.arrow", name=plan.tokenization_of(arm), shard=plan.shards)


def audit_of(arm):
    """Training waits for the audit, but a repeated audit retrains nothing."""
    return ancient(f"results/audit/{plan.tokenization_of(arm)}.json")


def search_arm(wildcards):
    return plan.search_arm(wildcards.recipe)


def search_of(wildcards):
    recipe = settings.arms[wildcards.arm].recipe
    return [] if plan.fixed_rate(wildcards.arm) else f"results/search/{recipe}/choice.json"


def source_settings():
    """Only what this kind of source reads, so that no other setting reruns it."""
    if plan.source.kind == "synthetic":
        return {"patients": plan.synthetic_patients, "seed": settings.synthetic.seed}
    if plan.source.kind == "mimic":
        return {"folder": str(plan.source.folder), "missing_storetime": settings.protocol.missing_storetime}
    return {"folder": str(plan.source.folder), "columns": plan.site.columns.plain()}
