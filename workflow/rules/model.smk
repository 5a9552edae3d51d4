rule search_trial:
    """Train a recipe's search arm at one learning rate, and keep its tuning loss."""
    input:
        timelines=lambda w: timelines_of(search_arm(w)),
        sized_by=lambda w: plan.sized_by(search_arm(w)),
        audit=lambda w: audit_of(search_arm(w)),
        gpu_check=after_gpu_check(GPU_CHECK),
    output:
        "results/search/{recipe}/rate-{rate}.json",
    log:
        "results/logs/search/{recipe}/rate-{rate}.log",
    conda:
        GPU_ENV
    threads: TRAINING_THREADS
    resources:
        **TRAINING,
    params:
        code=code_of("search_trial"),
        data=DATA,
        training=lambda w: plan.training(search_arm(w)),
        seed=lambda w: settings.recipes[w.recipe].search_seed,
        resume="results/resume/search/{recipe}/rate-{rate}",
    script:
        "../scripts/search_trial.py"


SEARCH_EXTENSIONS = settings.protocol.search_extensions


rule choose_rate:
    """Choose the rate that all arms of a recipe share. While the best is at the edge of the grid, try one beyond it."""
    input:
        trials=lambda w: [f"results/search/{w.recipe}/rate-{rate}.json" for rate in size.learning_rates[w.recipe]],
        timelines=lambda w: timelines_of(search_arm(w)),
        sized_by=lambda w: plan.sized_by(search_arm(w)),
        gpu_check=after_gpu_check(GPU_CHECK) if SEARCH_EXTENSIONS else [],
    output:
        "results/search/{recipe}/choice.json",
    log:
        "results/logs/search/{recipe}/choice.log",
    localrule: not SEARCH_EXTENSIONS
    conda:
        GPU_ENV if SEARCH_EXTENSIONS else CPU_ENV
    threads: TRAINING_THREADS if SEARCH_EXTENSIONS else 1
    resources:
        **(EXTENDED_SEARCH if SEARCH_EXTENSIONS else TRIVIAL),
    params:
        code=code_of("choose_rate"),
        data=DATA,
        training=lambda w: plan.training(search_arm(w)),
        seed=lambda w: settings.recipes[w.recipe].search_seed,
        extensions={"most": SEARCH_EXTENSIONS},
        resume="results/resume/search/{recipe}",
    script:
        "../scripts/choose_rate.py"


rule train:
    """Pretrain one arm with one seed."""
    input:
        timelines=lambda w: timelines_of(w.arm),
        sized_by=lambda w: plan.sized_by(w.arm),
        audit=lambda w: audit_of(w.arm),
        gpu_check=after_gpu_check(GPU_CHECK),
        search=search_of,
    output:
        checkpoint=directory(f"{RUN}/checkpoint"),
        summary=f"{RUN}/training.json",
        curve=f"{RUN}/loss.csv",
    log:
        "results/logs/train/{arm}/seed-{seed}.log",
    conda:
        GPU_ENV
    threads: TRAINING_THREADS
    resources:
        **TRAINING,
    params:
        code=code_of("train"),
        data=DATA,
        training=lambda w: plan.training(w.arm),
        rate=lambda w: plan.fixed_rate(w.arm),
        # Not an output, because Snakemake deletes those of a job that fails.
        resume="results/resume/arms/{arm}/seed-{seed}",
    script:
        "../scripts/train.py"


rule hidden_states:
    """Take each admission's hidden state at the cut."""
    input:
        checkpoint=rules.train.output.checkpoint,
        timelines=lambda w: timelines_of(w.arm),
    output:
        f"{RUN}/hidden.parquet",
    log:
        "results/logs/hidden_states/{arm}/seed-{seed}.log",
    conda:
        GPU_ENV
    threads: size.resources.threads
    resources:
        **ON_GPU,
    params:
        code=code_of("hidden_states"),
        data=DATA,
        pooling=settings.probes.pooling,
    script:
        "../scripts/hidden_states.py"
