# The readouts beside the probe: fine-tuning with its control from random weights, and risks from sampled futures.

READOUT_RUN = "results/readouts/{readout}/{arm}/seed-{seed}"
TUNED = "finetune|from_scratch"
FINETUNING_PARAMS = {
    "data": DATA,
    "model": lambda w: plan.model_of(w.arm),
    "tasks": plan.finetuned_tasks,
    "schedule": settings.finetuning.model_dump(include={"per_step", "most_epochs", "patience"}),
}


rule finetune_search:
    """Fine-tune an arm's first seed at each learning rate, and choose by the tuning loss."""
    input:
        unpack(lambda w: finetuning_inputs(w, first_seed_of(w.arm))),
        gpu_check=after_gpu_check(GPU_CHECK),
    output:
        "results/readouts/{readout}/{arm}/search.json",
    log:
        "results/logs/{readout}/{arm}/search.log",
    wildcard_constraints:
        readout=TUNED,
    threads: TRAINING_THREADS
    resources:
        **{**TRAINING, "runtime": growing(size.resources.training_minutes * len(settings.finetuning.learning_rates))},
    params:
        **FINETUNING_PARAMS,
        seed=lambda w: first_seed_of(w.arm),
        search={"rates": list(settings.finetuning.learning_rates), "extensions": SEARCH_EXTENSIONS},
        # The folder of that seed's own job, which so finds the best trial finished.
        resume=lambda w: f"results/resume/{w.readout}/{w.arm}/seed-{first_seed_of(w.arm)}",
    script:
        "../scripts/finetune.py"


rule finetune:
    """Tune a whole model on the labels, from its pretrained weights or from random ones."""
    input:
        unpack(lambda w: finetuning_inputs(w, w.seed)),
        search=rules.finetune_search.output[0],
    output:
        predictions=f"{READOUT_RUN}/predictions.parquet",
        probes=f"{READOUT_RUN}/probes.csv",
        summary=f"{READOUT_RUN}/finetuning.json",
    log:
        "results/logs/{readout}/{arm}/seed-{seed}.log",
    wildcard_constraints:
        readout=TUNED,
    threads: TRAINING_THREADS
    resources:
        **TRAINING,
    params:
        **FINETUNING_PARAMS,
        seed=lambda w: int(w.seed),
        all_tasks=lambda w: plan.tasks_of_arm(w.arm),
        resume="results/resume/{readout}/{arm}/seed-{seed}",
    script:
        "../scripts/finetune.py"


rule zero_shot:
    """Sample futures of each held-out sample, and sum each outcome's probability along them."""
    input:
        **LABELLED,
        checkpoint=rules.train.output.checkpoint,
        timelines=lambda w: sample_timelines_of(w.arm),
        tokenizer=lambda w: f"results/vocab/{plan.tokenization_of(w.arm)}/tokenizer.json",
        gaps=lambda w: f"results/vocab/{plan.tokenization_of(w.arm)}/gaps.json",
        counts=lambda w: counts_of(settings.arms[w.arm].tokenization),
    output:
        predictions=f"{READOUT_RUN}/predictions.parquet",
        probes=f"{READOUT_RUN}/probes.csv",
    log:
        "results/logs/{readout}/{arm}/seed-{seed}.log",
    wildcard_constraints:
        readout="zero_shot",
    threads: size.resources.threads
    resources:
        **{**ON_GPU, "runtime": TRAINING["runtime"]},
    params:
        data=DATA,
        outcomes=lambda w: {name: OUTCOMES[name] for name in plan.tasks_of_arm(w.arm)},
        concepts=CONCEPTS,
        coding=plan.site.coding.as_dict(),
        settings=settings.zero_shot.as_dict(),
    script:
        "../scripts/zero_shot.py"


use rule evaluate as evaluate_readout with:
    input:
        predictions=lambda w: expand(f"{READOUT_RUN}/predictions.parquet", arm=plan.arms_of(w.experiment), **w),
        probes=lambda w: expand(f"{READOUT_RUN}/probes.csv", arm=plan.arms_of(w.experiment), **w),
        samples=rules.samples.output.samples,
    output:
        metrics="results/evaluation/{experiment}/{readout}/seed-{seed}/metrics.csv",
        comparisons="results/evaluation/{experiment}/{readout}/seed-{seed}/comparisons.csv",
    log:
        "results/logs/evaluate/{experiment}/{readout}/seed-{seed}.log",
    wildcard_constraints:
        readout=f"{TUNED}|zero_shot",
    params:
        arms=lambda w: plan.arms_of(w.experiment),
        seeds=lambda w: len(settings.agreement_seeds_of(w.experiment)),
