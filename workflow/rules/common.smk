import os
import re
import sys
from contextlib import contextmanager

from repbench.config.yaml_files import refuse_repeated_keys
from repbench.errors import RepbenchError
from repbench.pipeline.access import make_private
from repbench.pipeline.input_paths import check_inputs
from repbench.pipeline.run import RESULTS, STATE, Run
from repbench.sources.locate import DEMO_FOLDER

WORKFLOW = Path(workflow.basedir)


@contextmanager
def exit_on_error():
    """Snakemake would wrap an exception in a traceback."""
    try:
        yield
    except RepbenchError as error:
        sys.exit(f"Error: {error}")


with exit_on_error():
    if workflow.is_main_process:
        check_inputs({"--configfile": map(Path, workflow.configfiles)}, RESULTS)
        for config_file in workflow.configfiles:
            refuse_repeated_keys(Path(config_file))
        # It holds the console's output and the names of the input files, even after a dry run.
        make_private(STATE.parent)
    this_run = None if workflow.is_main_process else Run.inherited()
    # --directory has already moved us, and PWD is still where the command was typed.
    this_run = this_run or Run.of(config, WORKFLOW, search_from=[Path.cwd(), Path(os.environ.get("PWD", "."))])

plan = this_run.plan
settings = plan.settings
size = settings.chosen_size
DATA = plan.data_name
RUN = "results/arms/{arm}/seed-{seed}"
# A priority, so that the preflight page is there to read while the first arms train.
BEFORE_TRAINING = 1

# What changes no result reaches the scripts by this way. A change to a job's params would rerun it.
config.update(data=str(plan.source.folder), demo_url=settings.demo_url, save_every_minutes=settings.save_every_minutes)


def code_of(script):
    return this_run.code[script]


def one_of(names):
    # Snakemake takes an empty pattern for no constraint at all.
    return "|".join(re.escape(str(name)) for name in names) or "(?!)"


wildcard_constraints:
    arm=one_of(name for name in settings.arms if name not in plan.skipped),
    baseline="bag_of_tokens|untrained",
    cohort="all|icu",
    experiment=one_of(name for name in settings.experiment_definitions if plan.arms_of(name)),
    recipe=one_of(settings.recipes),
    seed=r"\d+",
    shard=one_of(plan.shards),
    tokenization=one_of(plan.tokenizations),


def timelines_of(arm):
    return expand("results/tokens/{name}/{shard}.arrow", name=plan.tokenization_of(arm), shard=plan.shards)


def of_experiment(experiment, file, seeds):
    """A file of each of its arms and baselines, for each seed."""
    return expand(f"{RUN}/{file}", arm=plan.folders_of(experiment).values(), seed=seeds)


def audit_of(arm):
    """Training waits for the audit, but a repeated audit retrains nothing."""
    return ancient(f"results/audit/{plan.tokenization_of(arm)}.json")


def search_arm(wildcards):
    return plan.search_arm(wildcards.recipe)


def search_of(wildcards):
    recipe = settings.arms[wildcards.arm].recipe
    return [] if plan.fixed_rate(wildcards.arm) else f"results/search/{recipe}/choice.json"
