import json
from importlib.metadata import version

GPU_CHECK = "results/gpu_check.json"
# The notes have their own, because a job under the events' folder would count as a run of the events' data.
NOTES_GPU_CHECK = "results/notes/gpu_check.json"


def gpu_check_settings(path):
    """A change to any of these repeats the check."""
    recipes = sorted({settings.arms[arm].recipe for arm in plan.arms}) if path == GPU_CHECK else []
    architecture = {**size.model.plain(), "context": size.context}
    trainings = {
        name: {"architecture": architecture, **settings.recipes[name].model_dump(exclude={"search_arm", "search_seed"})}
        for name in recipes
    }
    return {"trainings": trainings, "torch": version("torch"), "needs_gpu": needs_gpu(), "code": code_of("gpu_check")}


def after_gpu_check(path):
    """An input function. Training waits for the check, but a repeated check retrains nothing."""
    return lambda wildcards: ancient(path) if needs_gpu() else []


def measured_speed(wildcards):
    """The check, if it is up to date or the run makes it anyway. The preflight page alone never queues for a GPU."""
    if not needs_gpu():
        return []
    if {"all", GPU_CHECK} & set(workflow.dag_settings.targets or ["all"]):
        return GPU_CHECK
    try:
        return (
            GPU_CHECK if json.loads(Path(GPU_CHECK).read_bytes())["settings"] == gpu_check_settings(GPU_CHECK) else []
        )
    except (OSError, ValueError, KeyError):
        return []


rule gpu_check:
    """Take a few training steps on random timelines, so that a GPU that won't work fails in the first minutes."""
    output:
        "{folder}/gpu_check.json",
    log:
        "{folder}/logs/gpu_check.log",
    wildcard_constraints:
        folder="results|results/notes",
    priority: BEFORE_TRAINING + 1
    conda:
        GPU_ENV
    threads: TRAINING_THREADS
    resources:
        # It asks for what a training does, so that a request the cluster can't meet also fails now.
        **{**TRAINING, "runtime": growing(30)},
    params:
        code=code_of("gpu_check"),
        settings=lambda w: gpu_check_settings(f"{w.folder}/gpu_check.json"),
    script:
        "../scripts/gpu_check.py"
