from repbench.notes.plan import SYNTHETIC_FOLDER, WORDS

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
    task=one_of(task for task in settings.notes_tasks if not notes_plan.why_not(task)),
    pretrained=one_of(notes_plan.pretrained),


rule notes_synthetic:
    """Write notes on the simulated patients, as the tables of MIMIC-III."""
    output:
        directory(SYNTHETIC_FOLDER),
    log:
        "results/notes/logs/synthetic.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_synthetic"),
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
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_corpus"),
        data=NOTES_DATA,
        kind=notes_plan.reader,
        reading=notes_plan.source_reading.plain(),
        source=lambda _: this_run.notes_source,
        split_seed=settings.split_seed,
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
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_task"),
        data=NOTES_DATA,
        kind=notes_plan.reader,
        reading=notes_plan.source_reading.plain(),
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
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("notes_pretrained"),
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
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_tokens"),
        data=NOTES_DATA,
    script:
        "../scripts/notes_tokens.py"
