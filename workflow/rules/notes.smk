from repbench.pipeline.planning.notes import SYNTHETIC_FOLDER, WORDS

notes_plan = this_run.notes
NOTES_DATA = notes_plan.data_name
WHOLE_STAY = settings.protocol.notes_for_mortality == "whole_stay"
LABELS_FROM = {"death": None, "phenotypes": "diagnoses", "file": "labels"}

# Where a file lies changes no result, so that is not among a job's params. Its digest is.
config.update(
    notes_files={role: str(path) for role, path in notes_plan.source.files.items()},
    notes_local={name: str(path) for name, path in notes_plan.local.items()},
)


wildcard_constraints:
    task=one_of(task for task in settings.notes_tasks if not notes_plan.skip_reason(task)),
    pretrained=one_of(notes_plan.pretrained),


rule notes_synthetic:
    """Write notes on the simulated patients, as the tables of MIMIC-III."""
    output:
        directory(SYNTHETIC_FOLDER),
    log:
        "results/notes/logs/synthetic.log",
    resources:
        **STAGE,
    params:
        source=lambda _: this_run.notes_source,
    script:
        "../scripts/notes_synthetic.py"


rule notes_corpus:
    """Read the notes once: the cohort, and each usable note as sentences."""
    input:
        rules.notes_synthetic.output if notes_plan.source.kind == "synthetic" else [],
    output:
        directory("results/notes/corpus"),
    log:
        "results/notes/logs/corpus.log",
    resources:
        **STAGE,
    params:
        data=NOTES_DATA,
        kind=notes_plan.reader,
        reading=notes_plan.source_reading.as_dict(),
        source=lambda _: this_run.notes_source,
        patients=CHOICE_OF_PATIENTS,
    script:
        "../scripts/notes_corpus.py"


rule notes_task:
    """Label a task's patients, and choose the notes that its models may read."""
    input:
        rules.notes_corpus.output,
    output:
        directory("results/notes/tasks/{task}"),
    log:
        "results/notes/logs/tasks/{task}.log",
    resources:
        **STAGE,
    params:
        data=NOTES_DATA,
        kind=notes_plan.reader,
        reading=notes_plan.source_reading.as_dict(),
        task=lambda w: settings.notes_tasks[w.task].model_dump(mode="json", exclude={"title", "segment_hours"}),
        phenotypes=lambda w: list(notes_plan.phenotypes_of(w.task).items()),
        labels=lambda w: {"digests": this_run.notes_digests.get(LABELS_FROM[settings.notes_tasks[w.task].labels])},
        cut_hours=settings.notes_cut_hours,
        whole_stay=lambda w: settings.notes_tasks[w.task].labels == "death" and WHOLE_STAY,
    script:
        "../scripts/notes_task.py"


rule notes_pretrained:
    """Fetch a BERT's tokenizer or its weights. Compute nodes may have no network."""
    output:
        directory("results/notes/pretrained/{pretrained}/{part}"),
    log:
        "results/notes/logs/pretrained/{pretrained}/{part}.log",
    wildcard_constraints:
        part="tokenizer|bert",
    localrule: True
    resources:
        **TRIVIAL,
    params:
        location=lambda w: notes_plan.pretrained[w.pretrained],
        files=lambda w: this_run.notes_digests.get(f"model {notes_plan.pretrained[w.pretrained]}"),
    script:
        "../scripts/notes_pretrained.py"


rule notes_tokens:
    """Turn every note into words, or into one tokenizer's wordpieces."""
    input:
        corpus=rules.notes_corpus.output[0],
        tokenizer=lambda w: [] if w.units == WORDS else f"results/notes/pretrained/{w.units}/tokenizer",
    output:
        directory("results/notes/tokens/{units}"),
    log:
        "results/notes/logs/tokens/{units}.log",
    wildcard_constraints:
        units=one_of([WORDS, *notes_plan.pretrained]),
    resources:
        **STAGE,
    params:
        data=NOTES_DATA,
    script:
        "../scripts/notes_tokens.py"


NOTES_RUN = "results/notes/arms/{task}/{notes_arm}/seed-{seed}"
NOTES_ARMS = settings.notes_arms
NOTES_TEXT = {
    "task": rules.notes_task.output[0],
    "tokens": lambda w: f"results/notes/tokens/{notes_plan.tokenization_of(w.notes_arm)}",
}
NOTES_MODEL = {
    **NOTES_TEXT,
    "start": lambda w: notes_plan.pretrained_input(w.task, w.notes_arm),
    "gpu_check": after_gpu_check(NOTES_GPU_CHECK),
}
NOTES_RESULTS = {
    "predictions": f"{NOTES_RUN}/predictions.parquet",
    "thresholds": f"{NOTES_RUN}/thresholds.csv",
    "trials": f"{NOTES_RUN}/trials.csv",
    "outcomes": f"{NOTES_RUN}/outcomes.csv",
    "summary": f"{NOTES_RUN}/training.json",
}
NOTES_SEARCH = "results/notes/search/{task}/{notes_arm}"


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
    resources:
        **STAGE,
    params:
        data=NOTES_DATA,
        location=lambda w: NOTES_ARMS[w.notes_arm].vectors,
        files=lambda w: {"digests": this_run.notes_digests.get(f"model {NOTES_ARMS[w.notes_arm].vectors}")},
    script:
        "../scripts/notes_vectors.py"


rule notes_train:
    """Train one neural arm on one task, and predict the held-out split with its best epoch."""
    input:
        **NOTES_MODEL,
        search=lambda w: (
            f"{NOTES_SEARCH}/trials.csv".format(**w) if len(notes_plan.search_grid(w.notes_arm)) > 1 else []
        ),
    output:
        **NOTES_RESULTS,
        checkpoint=directory(f"{NOTES_RUN}/checkpoint"),
    log:
        "results/notes/logs/train/{task}/{notes_arm}/seed-{seed}.log",
    wildcard_constraints:
        notes_arm=one_of(name for name, arm in NOTES_ARMS.items() if arm.model != "tfidf"),
    threads: TRAINING_THREADS
    resources:
        **TRAINING,
    params:
        data=NOTES_DATA,
        training=lambda w: notes_plan.training(w.task, w.notes_arm),
        resume="results/notes/resume/{task}/{notes_arm}",
    script:
        "../scripts/notes_train.py"


use rule notes_train as notes_trial with:
    """Train one neural arm at one learning rate, and keep its tuning loss."""
    input:
        **NOTES_MODEL,
    output:
        f"{NOTES_SEARCH}/rate-{{rate}}.json",
    log:
        "results/notes/logs/search/{task}/{notes_arm}/rate-{rate}.log",
    params:
        seed=size.notes.search_seed,


use rule notes_train as notes_search with:
    """Choose the rate that an arm's seeds share. While the best is at the edge of the grid, try the next."""
    input:
        **NOTES_MODEL,
        trials=lambda w: expand(rules.notes_trial.output[0], rate=notes_plan.search_grid(w.notes_arm), **w),
    output:
        f"{NOTES_SEARCH}/trials.csv",
    log:
        "results/notes/logs/search/{task}/{notes_arm}/choice.log",
    resources:
        **EXTENDED_SEARCH,
    params:
        seed=size.notes.search_seed,
        extensions=settings.protocol.search_extensions,


rule notes_tfidf:
    """Fit logistic regression on TF-IDF, with a search for its C, and predict the held-out split."""
    input:
        **NOTES_TEXT,
    output:
        **NOTES_RESULTS,
    log:
        "results/notes/logs/train/{task}/{notes_arm}/seed-{seed}.log",
    wildcard_constraints:
        notes_arm=one_of(name for name, arm in NOTES_ARMS.items() if arm.model == "tfidf"),
    resources:
        **STAGE,
    params:
        data=NOTES_DATA,
        reading=lambda w: notes_plan.reading(w.task, w.notes_arm),
        grid=lambda w: notes_plan.search_grid(w.notes_arm),
        default=size.notes.tfidf_c,
        extensions=settings.protocol.search_extensions,
    script:
        "../scripts/notes_tfidf.py"


rule notes_choices:
    """Gather what the tuning split chose for each arm."""
    input:
        thresholds=[f"{NOTES_RUN.format(**key)}/thresholds.csv" for key in notes_plan.trainings],
        trials=[f"{NOTES_RUN.format(**key)}/trials.csv" for key in notes_plan.trainings],
    output:
        search="results/notes/tables/search.csv",
        thresholds="results/notes/tables/thresholds.csv",
    log:
        "results/notes/logs/choices.log",
    localrule: True
    resources:
        **TRIVIAL,
    params:
        data=NOTES_DATA,
        runs=[{"task": key["task"], "arm": key["notes_arm"], "seed": key["seed"]} for key in notes_plan.trainings],
        tuned=notes_plan.tunes_thresholds,
    script:
        "../scripts/notes_choices.py"
