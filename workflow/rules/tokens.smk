WINDOW = settings.window
TOKENIZED = "results/tokens/{tokenization}/{shard}"


rule training_counts:
    """Count the training split's codes and values, once for all of a cohort's tokenizations."""
    input:
        unpack(lambda w: pretraining_inputs(plan.training_counts[w.counts])),
    output:
        directory("results/training_counts/{counts}"),
    log:
        "results/logs/training_counts/{counts}.log",
    priority: BEFORE_TRAINING
    resources:
        **QUICK,
    params:
        data=DATA,
        cohort=lambda w: plan.training_counts[w.counts].cohort,
        min_patients=settings.protocol.min_code_patients,
    script:
        "../scripts/training_counts.py"


rule vocabulary:
    """Fit one tokenization: its code map, its bins or scales, and its vocabulary."""
    input:
        counts=lambda w: counts_of(plan.tokenizations[w.tokenization]),
    output:
        "results/vocab/{tokenization}/tokenizer.json",
    log:
        "results/logs/vocabulary/{tokenization}.log",
    priority: BEFORE_TRAINING
    resources:
        **QUICK,
    params:
        data=DATA,
        tokenizer=lambda w: tokenizer_params(plan.tokenizations[w.tokenization], w.tokenization),
    script:
        "../scripts/vocabulary.py"


rule code_vectors:
    """Read the codes' descriptions with a text encoder. This runs locally, since compute nodes may have no network."""
    input:
        tokenizer=rules.vocabulary.output[0],
        codes=rules.cohort.output.codes,
    output:
        "results/vocab/{tokenization}/code_vectors.parquet",
    log:
        "results/logs/code_vectors/{tokenization}.log",
    priority: BEFORE_TRAINING
    localrule: True
    resources:
        **QUICK,
    params:
        data=DATA,
        encoder=plan.text_encoder,
    script:
        "../scripts/code_vectors.py"


rule timelines:
    """Tokenize all shards for pretraining. One takes seconds, too little for a job of its own in a queue."""
    input:
        unpack(lambda w: pretraining_inputs(plan.tokenizations[w.tokenization])),
        tokenizer=rules.vocabulary.output[0],
    output:
        timelines=expand(f"{TOKENIZED}.arrow", shard=plan.shards, allow_missing=True),
        summaries=expand(f"{TOKENIZED}.json", shard=plan.shards, allow_missing=True),
        gaps="results/vocab/{tokenization}/gaps.json",
    log:
        "results/logs/timelines/{tokenization}.log",
    priority: BEFORE_TRAINING
    threads: SHARD_THREADS
    resources:
        **ALL_SHARDS,
    params:
        data=DATA,
    script:
        "../scripts/timelines.py"


rule sample_timelines:
    """Tokenize what is known of each sample at its prediction time, as far as it fits the context."""
    input:
        tokenizer=rules.vocabulary.output[0],
        events=lambda w: events_of(plan.tokenizations[w.tokenization].history),
        samples=rules.samples.output.samples,
        codes=rules.cohort.output.codes,
    output:
        "results/samples/{tokenization}.arrow",
    log:
        "results/logs/sample_timelines/{tokenization}.log",
    priority: BEFORE_TRAINING
    resources:
        **STAGE,
    params:
        data=DATA,
        window=WINDOW,
    script:
        "../scripts/sample_timelines.py"
