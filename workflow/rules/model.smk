rule gpu_check:
    """Take a few training steps on random timelines, so that a GPU that won't work fails in the first minutes."""
    output:
        "{folder}/gpu_check.json",
    log:
        "{folder}/logs/gpu_check.log",
    wildcard_constraints:
        folder="results|results/notes",
    priority: BEFORE_TRAINING + 1
    threads: TRAINING_THREADS
    resources:
        # It asks for what a training does, so that a request the cluster can't meet also fails now.
        **{**TRAINING, "runtime": growing(30)},
    params:
        settings=lambda w: gpu_check_settings(f"{w.folder}/gpu_check.json"),
    script:
        "../scripts/gpu_check.py"


rule train:
    """Pretrain one arm with one seed."""
    input:
        unpack(lambda w: training_inputs(w.arm)),
        gpu_check=after_gpu_check(GPU_CHECK),
        preflight=after_preflight,
        search=search_of,
    output:
        checkpoint=directory(f"{RUN}/checkpoint"),
        summary=f"{RUN}/training.json",
        curve=f"{RUN}/loss.csv",
    log:
        "results/logs/train/{arm}/seed-{seed}.log",
    threads: TRAINING_THREADS
    resources:
        **TRAINING,
    params:
        data=DATA,
        training=lambda w: plan.training(w.arm),
        rate=lambda w: plan.fixed_rate(w.arm),
        # Not an output, because Snakemake deletes those of a job that fails.
        resume="results/resume/arms/{arm}/seed-{seed}",
    script:
        "../scripts/train.py"


SEARCH_EXTENSIONS = settings.protocol.search_extensions
SEARCH_PARAMS = {
    "data": DATA,
    "training": lambda w: plan.training(search_arm(w)),
    "seed": lambda w: settings.recipes[w.recipe].search_seed,
    "resume": "results/resume/search/{recipe}",
}


rule search_trial:
    """Train a recipe's search arm at one learning rate, and keep its tuning loss."""
    input:
        unpack(lambda w: training_inputs(search_arm(w))),
        gpu_check=after_gpu_check(GPU_CHECK),
        preflight=after_preflight,
    output:
        "results/search/{recipe}/rate-{rate}.json",
    log:
        "results/logs/search/{recipe}/rate-{rate}.log",
    threads: TRAINING_THREADS
    resources:
        **TRAINING,
    params:
        **SEARCH_PARAMS,
    script:
        "../scripts/train.py"


rule choose_rate:
    """Choose the rate that all arms of a recipe share. While the best is at the edge of the grid, try one beyond it."""
    input:
        trials=lambda w: expand(rules.search_trial.output[0], recipe=w.recipe, rate=size.learning_rates[w.recipe]),
        timelines=lambda w: timelines_of(search_arm(w)),
        model_inputs=lambda w: plan.model_inputs(search_arm(w)),
        gpu_check=after_gpu_check(GPU_CHECK) if SEARCH_EXTENSIONS else [],
    output:
        "results/search/{recipe}/choice.json",
    log:
        "results/logs/search/{recipe}/choice.log",
    localrule: not SEARCH_EXTENSIONS
    threads: TRAINING_THREADS if SEARCH_EXTENSIONS else 1
    resources:
        **(EXTENDED_SEARCH if SEARCH_EXTENSIONS else TRIVIAL),
    params:
        **SEARCH_PARAMS,
        extensions={"max": SEARCH_EXTENSIONS},
    script:
        "../scripts/train.py"


rule hidden_states:
    """Take each sample's hidden state at its prediction time."""
    input:
        checkpoint=rules.train.output.checkpoint,
        timelines=lambda w: sample_timelines_of(w.arm),
        audit=lambda w: audit_of(w.arm),
    output:
        f"{RUN}/hidden.parquet",
    log:
        "results/logs/hidden_states/{arm}/seed-{seed}.log",
    threads: size.resources.threads
    resources:
        **ON_GPU,
    params:
        data=DATA,
        pooling=settings.probes.pooling,
    script:
        "../scripts/hidden_states.py"
