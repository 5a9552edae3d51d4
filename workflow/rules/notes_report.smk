from repbench.report.note_view import NotesView, view_of as notes_view

DESCRIPTIVE = ("cohorts", "labels", "parameters")
NOTES_SCORES = "results/notes/evaluation/{notes_experiment}/{task}/seed-{seed}"
NOTES_REPORTED = [
    "results/notes/metrics.csv",
    *rules.notes_choices.output,
    *expand("results/notes/tables/{name}.tex", name=DESCRIPTIVE),
    *expand("results/notes/tables/{name}_scores.tex", name=notes_plan.experiments),
    *expand("results/notes/figures/{name}.pdf", name=notes_plan.experiments),
]


wildcard_constraints:
    notes_experiment=one_of(name for name in settings.notes_experiment_definitions if notes_plan.tasks_of(name)),


rule notes_evaluate:
    """Score an experiment's arms on one task, and compare each trained model with the reference's."""
    input:
        task=rules.notes_task.output[0],
        other_tasks=lambda w: expand(
            rules.notes_task.output[0], task=[own for own in notes_plan.tasks_of(w.notes_experiment) if own != w.task]
        ),
        predictions=lambda w: expand(
            f"{NOTES_RUN}/predictions.parquet", notes_arm=notes_plan.arms_of(w.notes_experiment), **w
        ),
        outcomes=lambda w: expand(f"{NOTES_RUN}/outcomes.csv", notes_arm=notes_plan.arms_of(w.notes_experiment), **w),
        thresholds=lambda w: expand(
            f"{NOTES_RUN}/thresholds.csv", notes_arm=notes_plan.arms_of(w.notes_experiment), **w
        ),
    output:
        metrics=f"{NOTES_SCORES}/metrics.csv",
        comparisons=f"{NOTES_SCORES}/comparisons.csv",
    log:
        "results/notes/logs/evaluate/{notes_experiment}/{task}/seed-{seed}.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_evaluate"),
        data=NOTES_DATA,
        arms=lambda w: notes_plan.arms_of(w.notes_experiment),
        reference=lambda w: settings.notes_experiment_definitions[w.notes_experiment].reference,
        tuned=notes_plan.tunes_thresholds,
        statistics=settings.statistics.plain(),
        seeds=len(settings.seeds),
    script:
        "../scripts/notes_evaluate.py"


rule notes_verdicts:
    """Judge each arm against the reference, allowing for seeds, patients and the number of comparisons."""
    input:
        tasks=lambda w: expand(rules.notes_task.output[0], task=notes_plan.tasks_of(w.notes_experiment)),
        predictions=lambda w: expand(
            f"{NOTES_RUN}/predictions.parquet",
            task=notes_plan.tasks_of(w.notes_experiment),
            notes_arm=notes_plan.arms_of(w.notes_experiment),
            seed=settings.seeds,
        ),
    output:
        "results/notes/tables/{notes_experiment}_verdicts.csv",
    log:
        "results/notes/logs/verdicts/{notes_experiment}.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_verdicts"),
        data=NOTES_DATA,
        tasks=lambda w: notes_plan.tasks_of(w.notes_experiment),
        arms=lambda w: notes_plan.arms_of(w.notes_experiment),
        seeds=list(settings.seeds),
        models=lambda w: {arm: settings.notes_arms[arm].model for arm in notes_plan.arms_of(w.notes_experiment)},
        reference=lambda w: settings.notes_experiment_definitions[w.notes_experiment].reference,
        statistics=settings.statistics.plain(),
        min_cases=NotesView(**notes_view(notes_plan)).min_cases,
    script:
        "../scripts/notes_verdicts.py"


rule notes_scores:
    """An experiment's table: each score, its difference from the reference's, and the arm's verdict."""
    input:
        metrics=lambda w: expand(
            f"{NOTES_SCORES}/metrics.csv", task=notes_plan.tasks_of(w.notes_experiment), seed=settings.seeds, **w
        ),
        comparisons=lambda w: expand(
            f"{NOTES_SCORES}/comparisons.csv", task=notes_plan.tasks_of(w.notes_experiment), seed=settings.seeds, **w
        ),
        verdicts=rules.notes_verdicts.output[0],
    output:
        "results/notes/tables/{notes_experiment}_scores.csv",
    log:
        "results/notes/logs/scores/{notes_experiment}.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("notes_scores"),
        data=NOTES_DATA,
        order=lambda w: {"tasks": notes_plan.tasks_of(w.notes_experiment), "seeds": list(settings.seeds)},
    script:
        "../scripts/notes_scores.py"


rule notes_results:
    """Gather the chosen experiments' metrics, comparisons and verdicts, and what each training did."""
    input:
        metrics=[f"{NOTES_SCORES.format(**key)}/metrics.csv" for key in notes_plan.evaluations],
        comparisons=[f"{NOTES_SCORES.format(**key)}/comparisons.csv" for key in notes_plan.evaluations],
        verdicts=expand(rules.notes_verdicts.output[0], notes_experiment=notes_plan.experiments),
        runs=[f"{NOTES_RUN.format(**key)}/training.json" for key in notes_plan.trainings],
    output:
        metrics="results/notes/metrics.csv",
        comparisons="results/notes/comparisons.csv",
        verdicts="results/notes/tables/verdicts.csv",
        models="results/notes/tables/models.csv",
        epochs="results/notes/tables/epochs.csv",
        skipped="results/notes/tables/skipped.csv",
    log:
        "results/notes/logs/results.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("notes_results"),
        data=NOTES_DATA,
        skipped=notes_plan.skipped,
        order=notes_plan.evaluations,
    script:
        "../scripts/notes_results.py"


rule notes_description:
    """Describe each task's patients, text and labels, and what was left out. This needs no training."""
    input:
        corpus=rules.notes_corpus.output[0],
        tasks=expand(rules.notes_task.output[0], task=notes_plan.tasks),
        tokens=f"results/notes/tokens/{notes_plan.folder_name(settings.notes_bert)}",
    output:
        cohorts="results/notes/tables/cohorts.csv",
        labels="results/notes/tables/labels.csv",
        attrition="results/notes/tables/attrition.csv",
        duplicates="results/notes/tables/duplicates.csv",
    log:
        "results/notes/logs/description.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("notes_description"),
        data=NOTES_DATA,
        segment_hours={task: settings.notes_tasks[task].segment_hours for task in notes_plan.tasks},
        phenotypes={
            task: {name: settings.notes_phenotypes[name].plain() for name in notes_plan.phenotypes_of(task)}
            for task in notes_plan.tasks
        },
    script:
        "../scripts/notes_description.py"


rule notes_parameters:
    """Count the hierarchical transformer's parameters, by BERT and by depth."""
    output:
        "results/notes/tables/parameters.csv",
    log:
        "results/notes/logs/parameters.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("notes_parameters"),
        data=NOTES_DATA,
    script:
        "../scripts/notes_parameters.py"


rule notes_latex:
    """Print one table in LaTeX, with small counts masked."""
    input:
        "results/notes/tables/{name}.csv",
    output:
        "results/notes/tables/{name}.tex",
    log:
        "results/notes/logs/latex/{name}.log",
    wildcard_constraints:
        name=one_of([*DESCRIPTIVE, *(f"{name}_scores" for name in settings.notes_experiment_definitions)]),
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("notes_latex"),
        data=NOTES_DATA,
        view=lambda w: notes_view(notes_plan, None if w.name in DESCRIPTIVE else w.name.removesuffix("_scores")),
    script:
        "../scripts/notes_latex.py"


rule notes_figure:
    """Draw one experiment."""
    input:
        rules.notes_scores.output,
    output:
        pdf="results/notes/figures/{notes_experiment}.pdf",
        png=report(
            "results/notes/figures/{notes_experiment}.png",
            category="Notes",
            labels={"figure": "{notes_experiment}", "data": NOTES_DATA},
        ),
    log:
        "results/notes/logs/figures/{notes_experiment}.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("notes_figure"),
        data=NOTES_DATA,
        view=lambda w: notes_view(notes_plan, w.notes_experiment),
    script:
        "../scripts/notes_figure.py"
