# The functions that give rules their inputs and params, in the order of the stages.

import json
from importlib.metadata import version

from repbench.io.digests import sha256

GPU_CHECK = "results/gpu_check.json"
# The notes have their own, because a job under the events' folder would count as a run of the events' data.
NOTES_GPU_CHECK = "results/notes/gpu_check.json"


def events_of(history):
    """The shards of events that timelines of this span are made from."""
    return list(rules.histories.output.events) if history == "patient" else EVENTS


def pretraining_inputs(spec):
    """A tokenization's events, and the admissions or the patients whose timelines they make."""
    members = rules.cohort.output.patients if spec.history == "patient" else rules.cohort.output.admissions
    return {"events": events_of(spec.history), "members": members, "codes": rules.cohort.output.codes}


def counts_of(spec):
    return f"results/training_counts/{spec.counts_name}"


def sample_timelines_of(arm):
    return f"results/samples/{plan.tokenization_of(arm)}.arrow"


def timelines_of(arm):
    return expand("results/tokens/{name}/{shard}.arrow", name=plan.tokenization_of(arm), shard=plan.shards)


def experiment_files(experiment, file, seed=None):
    """The file of this name for each of the experiment's arms and baselines, with this seed or with all."""
    seeds = seed or settings.seeds_of(experiment)
    return expand(f"{RUN}/{file}", arm=plan.folders_of(experiment).values(), seed=seeds)


def with_seeds(path, wildcards, **others):
    """The path for the job's arm, with each of its experiment's seeds."""
    return expand(path, arm=wildcards.arm, seed=settings.seeds_of(wildcards.experiment), **others)


def audit_of(arm):
    """The arm's audit as an input that training waits for. A repeated audit retrains nothing."""
    return ancient(f"results/audit/{plan.tokenization_of(arm)}.json")


def tokenizer_params(spec, tokenization):
    """What a job needs to fit a tokenizer. `tokenization` names the arm's, and is None for a screen of exact values."""
    is_randomized = tokenization and plan.tokenizations[tokenization].code_map == "randomized"
    # A dict, since Snakemake would miss two params that swap their values.
    return {
        "spec": spec.as_dict(),
        "ranged_concepts": plan.ranged_concepts_for(tokenization) if tokenization else [],
        "binning_code": plan.user_code.get(spec.binning),
        "options": {
            "items": plan.items_for(tokenization) if tokenization else {},
            "code_map_seed": settings.code_map_seed if is_randomized else 0,
            "min_patients": settings.protocol.min_code_patients,
            "tied_minimum": settings.protocol.tied_minimum,
        },
    }


def screen_params(wildcards):
    screen, tokenization = plan.screens[wildcards.screen]
    return {**tokenizer_params(screen.spec, tokenization), "within_bins": screen.within_bins}


def search_arm(wildcards):
    return plan.search_arm(wildcards.recipe)


def search_of(wildcards):
    """The result of the learning-rate search that the arm needs, if any."""
    recipe = settings.arms[wildcards.arm].recipe
    return [] if plan.fixed_rate(wildcards.arm) else f"results/search/{recipe}/choice.json"


def training_inputs(arm):
    return {"timelines": timelines_of(arm), "model_inputs": plan.model_inputs(arm), "audit": audit_of(arm)}


def gpu_check_settings(path):
    """What the check at this path tries. A change to any of it repeats the check."""
    recipes = sorted({settings.arms[arm].recipe for arm in plan.arms}) if path == GPU_CHECK else []
    architecture = {**size.model.as_dict(), "context": size.context}
    trainings = {
        name: {"architecture": architecture, **settings.recipes[name].model_dump(exclude={"search_arm", "search_seed"})}
        for name in recipes
    }
    code = this_run.code["gpu_check"]
    return {"trainings": trainings, "torch": version("torch"), "needs_gpu": needs_gpu(), "code": code}


def after_gpu_check(path):
    """An input function. Training waits for the check, but a repeated check retrains nothing."""
    return lambda wildcards: ancient(path) if needs_gpu() else []


def after_preflight(wildcards):
    """On one machine, trainings wait for the preflight page, whose multi-threaded jobs they would otherwise starve.

    With --keep-going they don't wait for it, since one failed check would then stop them all.
    """
    is_wanted = workflow.is_main_process and "all" in (workflow.dag_settings.targets or ["all"])
    options = workflow.execution_settings  # None where the graph is only drawn.
    waits = is_wanted and options and workflow.local_exec and not options.keep_going
    return ancient("results/preflight.html") if waits else []


def measured_speed(wildcards):
    """The check, if it is up to date or the run makes it anyway. The preflight page alone never queues for a GPU."""
    if not needs_gpu():
        return []
    if {"all", GPU_CHECK} & set(workflow.dag_settings.targets or ["all"]):
        return GPU_CHECK
    try:
        checked = json.loads(Path(GPU_CHECK).read_bytes())["settings"]
    except (OSError, ValueError, KeyError):
        return []
    return GPU_CHECK if checked == gpu_check_settings(GPU_CHECK) else []


NOTES_FINDINGS = "results/notes/tables/findings.json"


def asks_for_notes():
    return bool({"notes", "results/notes/report.html"} & set(workflow.dag_settings.targets))


def notes_for_report(wildcards):
    """Earlier results on notes are no input of the report, or a run with another config would make them anew."""
    is_earlier = not asks_for_notes() and Path(NOTES_FINDINGS).exists()
    return {"path": NOTES_FINDINGS, "digest": sha256(Path(NOTES_FINDINGS)) if is_earlier else None}


def baselines_of_kind(kind):
    """Each one's name, its folder of results, and what its script needs to load it."""
    return [
        (name, BASELINE_RUN.replace("{baseline}", name), [name, kind, spec.code, this_run.code[spec.code]])
        for name, spec in BASELINES.items()
        if spec.kind == kind
    ]


def shared_fit(baseline, wildcards):
    fit = plan.shared_fit_of(wildcards.experiment).name
    return expand(getattr(rules, baseline).output, fit=fit, seed=wildcards.seed)


def reference_spec(wildcards):
    """The tokenization of the arm that the experiment's baselines follow."""
    return plan.tokenizations[plan.tokenization_of(plan.reference_of(wildcards.experiment))]


def first_seed_of(arm):
    return (settings.seeds_of_arm(arm) or settings.seeds)[0]


def finetuning_inputs(wildcards, seed):
    arm, is_pretrained = wildcards.arm, wildcards.readout == "finetune"
    return {
        **LABELLED,
        "timelines": sample_timelines_of(arm),
        "checkpoint": expand(rules.train.output.checkpoint, arm=arm, seed=seed) if is_pretrained else [],
        "model_inputs": plan.model_inputs(arm),
        "audit": audit_of(arm),
    }


def pooled_states_by_pooling(wildcards):
    return {
        pooling: with_seeds(rules.pooled_states.output[0], wildcards, pooling=pooling)
        for pooling in plan.other_poolings_of(wildcards.experiment)
    }


def notes_experiment_files(file):
    """An input function: the file of this name for each of the experiment's arms, with the job's task and seed."""
    return lambda w: expand(f"{NOTES_RUN}/{file}", notes_arm=notes_plan.arms_of(w.notes_experiment), **w)


def from_topic(name, getter):
    """An input or params function that applies `getter` to the topic's entry for the job's experiment."""
    return lambda wildcards: getter(report_plan.entry(name, *wildcards))
