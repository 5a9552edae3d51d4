rule experiment_tables:
    """An experiment's scores beside their tests, its calibration, and its means along each axis and against compute."""
    input:
        metrics=lambda w: expand(rules.evaluate.output.metrics, experiment=w.experiment, seed=settings.seeds),
        comparisons=lambda w: expand(rules.evaluate.output.comparisons, experiment=w.experiment, seed=settings.seeds),
        predictions=lambda w: expand(
            rules.probe.output.predictions, arm=plan.arms_of(w.experiment), seed=settings.seeds
        ),
        verdicts=rules.verdicts.output.verdicts,
        trainings=lambda w: expand(rules.train.output.summary, arm=plan.arms_of(w.experiment), seed=settings.seeds),
        admissions=rules.cohort.output.admissions,
    output:
        compute="results/tables/{experiment}_compute.csv",
        differences="results/tables/{experiment}_differences.csv",
        calibration="results/tables/{experiment}_calibration.csv",
        axes="results/tables/{experiment}_axes.csv",
    log:
        "results/logs/tables/{experiment}.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("experiment_tables"),
        data=DATA,
        view=lambda w: contents.view(w.experiment),
        seeds=list(settings.seeds),
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: contents.resampling(w.experiment),
        adjusted_apart=contents.adjusted_apart,
        with_thin=settings.report.thin_outcomes_in_means,
    script:
        "../scripts/experiment_tables.py"


rule loss_table:
    """The loss curves of an experiment's arms."""
    input:
        lambda w: expand(rules.train.output.curve, arm=plan.arms_of(w.experiment), seed=settings.seeds),
    output:
        "results/tables/{experiment}_loss.csv",
    log:
        "results/logs/tables/{experiment}/loss.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("loss_table"),
        data=DATA,
        arms=lambda w: plan.arms_of(w.experiment),
        seeds=list(settings.seeds),
    script:
        "../scripts/loss_table.py"


rule controls_table:
    """Judge the mapped arm against its two controls."""
    input:
        predictions=lambda w: expand(
            rules.probe.output.predictions, arm=plan.arms_of(w.experiment), seed=settings.seeds
        ),
        admissions=rules.cohort.output.admissions,
    output:
        "results/tables/{experiment}_controls.csv",
    log:
        "results/logs/tables/{experiment}/controls.log",
    wildcard_constraints:
        experiment=one_of(filter(contents.controls_of, plan.experiments)),
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("controls_table"),
        data=DATA,
        arms=lambda w: plan.arms_of(w.experiment),
        compared=lambda w: contents.controls_of(w.experiment),
        seeds=list(settings.seeds),
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: contents.resampling(w.experiment),
        thin_below=contents.thin_below,
    script:
        "../scripts/controls_table.py"
