# repbench: which representation of clinical events should a model be trained on?

from pathlib import Path

CONFIG_FOLDER = Path(workflow.basedir) / "config"


configfile: CONFIG_FOLDER / "config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/sources.smk"
include: "workflow/rules/cohort.smk"
include: "workflow/rules/tokens.smk"
include: "workflow/rules/checks.smk"
include: "workflow/rules/model.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/report.smk"


rule all:
    """The preflight page, and every table and figure of the chosen experiments."""
    default_target: True
    input:
        "results/preflight.html",
        REPORTED,
