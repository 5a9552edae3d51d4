NOTES_RUN = "results/notes/arms/{task}/{notes_arm}/seed-{seed}"
NOTES_ARMS = settings.notes_arms
NOTES_TEXT = {
    "task": rules.notes_task.output[0],
    "tokens": lambda w: f"results/notes/tokens/{notes_plan.tokenization_of(w.notes_arm)}",
}


rule notes_vectors:
    """Learn a HAN's word vectors from the training notes, or take them from its file."""
    input:
        **NOTES_TEXT,
    output:
        "results/notes/vectors/{task}/{notes_arm}.parquet",
    log:
        "results/notes/logs/vectors/{task}/{notes_arm}.log",
    wildcard_constraints:
        notes_arm=one_of(name for name, arm in NOTES_ARMS.items() if arm.model == "han"),
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_vectors"),
        data=NOTES_DATA,
        location=lambda w: NOTES_ARMS[w.notes_arm].vectors,
        files=lambda w: {"digests": this_run.notes_digests.get(f"model {NOTES_ARMS[w.notes_arm].vectors}")},
    script:
        "../scripts/notes_vectors.py"


rule notes_train:
    """Train one neural arm on one task, and predict the held-out split with its best epoch."""
    input:
        **NOTES_TEXT,
        start=lambda w: notes_plan.start_of(w.task, w.notes_arm),
        gpu_check=after_gpu_check(NOTES_GPU_CHECK),
    output:
        predictions=f"{NOTES_RUN}/predictions.parquet",
        outcomes=f"{NOTES_RUN}/outcomes.csv",
        summary=f"{NOTES_RUN}/training.json",
        checkpoint=directory(f"{NOTES_RUN}/checkpoint"),
    log:
        "results/notes/logs/train/{task}/{notes_arm}/seed-{seed}.log",
    wildcard_constraints:
        notes_arm=one_of(name for name, arm in NOTES_ARMS.items() if arm.model != "tfidf"),
    conda:
        GPU_ENV
    threads: TRAINING_THREADS
    resources:
        **TRAINING,
    params:
        code=code_of("notes_train"),
        data=NOTES_DATA,
        training=lambda w: notes_plan.training(w.task, w.notes_arm),
        resume="results/notes/resume/{task}/{notes_arm}/seed-{seed}",
    script:
        "../scripts/notes_train.py"


rule notes_tfidf:
    """Fit logistic regression on TF-IDF, and predict the held-out split."""
    input:
        **NOTES_TEXT,
    output:
        predictions=f"{NOTES_RUN}/predictions.parquet",
        outcomes=f"{NOTES_RUN}/outcomes.csv",
        summary=f"{NOTES_RUN}/training.json",
    log:
        "results/notes/logs/train/{task}/{notes_arm}/seed-{seed}.log",
    wildcard_constraints:
        notes_arm=one_of(name for name, arm in NOTES_ARMS.items() if arm.model == "tfidf"),
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_tfidf"),
        data=NOTES_DATA,
        reading=lambda w: notes_plan.reading(w.task, w.notes_arm),
    script:
        "../scripts/notes_tfidf.py"
