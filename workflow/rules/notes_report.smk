# Score and judge the models of notes. Their tables and figures are made by the rules of report.smk.

NOTES_SCORES = "results/notes/evaluation/{notes_experiment}/{task}/seed-{seed}"
NOTES_REPORTED = ["results/notes/report.html", *report_plan.targets(for_notes=True), *rules.notes_choices.output]


rule notes_evaluate:
    """Score an experiment's arms on one task, and compare each trained model with the reference's."""
    input:
        task=rules.notes_task.output[0],
        other_tasks=lambda w: expand(
            rules.notes_task.output[0],
            task=[task for task in notes_plan.tasks_of(w.notes_experiment) if task != w.task],
        ),
        predictions=notes_experiment_files("predictions.parquet"),
        outcomes=notes_experiment_files("outcomes.csv"),
        thresholds=notes_experiment_files("thresholds.csv"),
    output:
        metrics=f"{NOTES_SCORES}/metrics.csv",
        comparisons=f"{NOTES_SCORES}/comparisons.csv",
    log:
        "results/notes/logs/evaluate/{notes_experiment}/{task}/seed-{seed}.log",
    resources:
        **STAGE,
    params:
        data=NOTES_DATA,
        arms=lambda w: notes_plan.arms_of(w.notes_experiment),
        reference=lambda w: settings.notes_experiment_definitions[w.notes_experiment].reference,
        tuned=notes_plan.tunes_thresholds,
        statistics=settings.statistics.as_dict(),
        min_cases=0 if settings.report.thin_outcomes_in_means else evaluation_params.min_cases,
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
    resources:
        **STAGE,
    params:
        data=NOTES_DATA,
        tasks=lambda w: notes_plan.tasks_of(w.notes_experiment),
        arms=lambda w: notes_plan.arms_of(w.notes_experiment),
        seeds=list(settings.seeds),
        models=lambda w: {arm: settings.notes_arms[arm].model for arm in notes_plan.arms_of(w.notes_experiment)},
        reference=lambda w: settings.notes_experiment_definitions[w.notes_experiment].reference,
        statistics=settings.statistics.as_dict(),
        min_cases=evaluation_params.min_cases,
    script:
        "../scripts/notes_verdicts.py"


rule notes_page:
    """One page on the notes. The report on events includes its findings."""
    input:
        [
            path
            for entry in report_plan.made(for_notes=True)
            for path in (*entry.table_paths("csv"), *entry.figure_paths("png"))
        ],
    output:
        page="results/notes/report.html",
        text="results/notes/report.txt",
        findings=NOTES_FINDINGS,
    log:
        "results/notes/logs/report.log",
    localrule: True
    resources:
        **TRIVIAL,
    params:
        data=NOTES_DATA,
        topics=lambda _: [[entry.name, entry.view.as_dict()] for entry in report_plan.made(for_notes=True)],
        is_pilot=bool(settings.max_patients),
    script:
        "../scripts/notes_page.py"
