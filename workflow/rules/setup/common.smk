# Plan the run, and define the names and helpers that the rules of all stages share.

import os
import re
import sys
from contextlib import contextmanager

from repbench.config.yaml_files import refuse_repeated_keys
from repbench.errors import RepbenchError
from repbench.pipeline.planning.run import RESULTS, STATE, RunPlan
from repbench.pipeline.safety import make_private, refuse_inputs_in_results

WORKFLOW = Path(workflow.basedir)


@contextmanager
def exit_on_error():
    """Exit with the message of a RepbenchError, which Snakemake would wrap in a traceback."""
    try:
        yield
    except RepbenchError as error:
        sys.exit(f"Error: {error}")


with exit_on_error():
    if workflow.is_main_process:
        refuse_inputs_in_results({"--configfile": map(Path, workflow.configfiles)}, RESULTS)
        for config_file in workflow.configfiles:
            refuse_repeated_keys(Path(config_file))
        # .snakemake/ holds the console's output and the names of the input files, even after a dry run.
        make_private(STATE.parent)
    this_run = None if workflow.is_main_process else RunPlan.load_in_job()
    if this_run is None:
        # --directory has already moved us, and PWD is still where the command was typed.
        this_run = RunPlan.from_config(config, WORKFLOW, search_from=[Path.cwd(), Path(os.environ.get("PWD", "."))])

plan = this_run.plan
settings = plan.settings
size = settings.chosen_size
DATA = plan.data_name
RUN = "results/arms/{arm}/seed-{seed}"
# A priority, so that the preflight page is there to read while the first arms train.
BEFORE_TRAINING = 1

# Settings that change no result reach the scripts through the config, since a change to a job's params reruns it.
config.update(settings.model_dump(include={"demo_url", "save_every_minutes", "tensorboard"}))
config.update(data=str(plan.source.folder))


def add_code_fingerprints():
    """Give each rule its script's fingerprint as the param `code`, so that a change to that code reruns its jobs."""
    for each in workflow.rules:
        if each.script:
            each.set_params(code=this_run.code[Path(each.script).stem])


def one_of(names):
    """A wildcard constraint that admits only these names."""
    # Snakemake takes an empty pattern for no constraint at all.
    return "|".join(re.escape(str(name)) for name in names) or "(?!)"


wildcard_constraints:
    arm=one_of(name for name in settings.arms if name not in plan.skipped),
    counts=one_of(plan.training_counts),
    experiment=one_of(name for name in settings.experiment_definitions if plan.arms_of(name)),
    recipe=one_of(settings.recipes),
    seed=r"\d+",
    shard=one_of(plan.shards),
    tokenization=one_of(plan.tokenizations),
