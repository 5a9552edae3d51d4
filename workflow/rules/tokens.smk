WINDOW = settings.window
TOKENIZED = "results/tokens/{tokenization}/{shard}"


rule training_counts:
    """Count the training split's codes and values, once for all of a cohort's tokenizations."""
    input:
        events=EVENTS,
        admissions=rules.cohort.output.admissions,
        codes=rules.cohort.output.codes,
    output:
        directory("results/training_counts/{cohort}"),
    log:
        "results/logs/training_counts/{cohort}.log",
    priority: BEFORE_TRAINING
    conda:
        CPU_ENV
    resources:
        **QUICK,
    params:
        code=code_of("training_counts"),
        data=DATA,
        min_patients=settings.protocol.min_code_patients,
    script:
        "../scripts/training_counts.py"


rule vocabulary:
    """Fit one tokenization: its code map, its bins or scales, and its vocabulary."""
    input:
        counts=lambda w: f"results/training_counts/{plan.tokenizations[w.tokenization].cohort}",
    output:
        "results/vocab/{tokenization}/tokenizer.json",
    log:
        "results/logs/vocabulary/{tokenization}.log",
    priority: BEFORE_TRAINING
    conda:
        CPU_ENV
    resources:
        **QUICK,
    params:
        code=code_of("vocabulary"),
        data=DATA,
        spec=lambda w: plan.tokenizations[w.tokenization].as_dict(),
        categories=lambda w: plan.items_for(w.tokenization),
        ranged_concepts=lambda w: plan.ranged_concepts_for(w.tokenization),
        fitting=lambda w: fit_options(w.tokenization),
        binning_code=lambda w: plan.user_code.get(plan.tokenizations[w.tokenization].binning),
    script:
        "../scripts/vocabulary.py"


rule timelines:
    """Tokenize all shards. One takes seconds, too little for a job of its own in a queue."""
    input:
        tokenizer=rules.vocabulary.output[0],
        events=EVENTS,
        admissions=rules.cohort.output.admissions,
        codes=rules.cohort.output.codes,
    output:
        timelines=expand(f"{TOKENIZED}.arrow", shard=plan.shards, allow_missing=True),
        summaries=expand(f"{TOKENIZED}.json", shard=plan.shards, allow_missing=True),
    log:
        "results/logs/timelines/{tokenization}.log",
    priority: BEFORE_TRAINING
    conda:
        CPU_ENV
    threads: SHARD_THREADS
    resources:
        **ALL_SHARDS,
    params:
        code=code_of("timelines"),
        data=DATA,
        window=WINDOW,
    script:
        "../scripts/timelines.py"
