REPORTED = [
    *expand("results/tables/{table}.csv", table=["metrics", "comparisons", "models", "training"]),
    *expand("results/figures/{name}_sweep.{form}", name=plan.experiments, form=["pdf", "png"]),
]


rule result_tables:
    """Gather the metrics and the comparisons, and adjust the p-values."""
    input:
        metrics=expand(rules.evaluate.output.metrics, experiment=plan.experiments, seed=settings.seeds),
        comparisons=expand(rules.evaluate.output.comparisons, experiment=plan.experiments, seed=settings.seeds),
    output:
        metrics="results/tables/metrics.csv",
        comparisons="results/tables/comparisons.csv",
    log:
        "results/logs/tables/results.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("result_tables"),
        data=DATA,
        adjust_within=settings.protocol.adjust_within,
        primary=[name for name, outcome in settings.outcomes.items() if outcome.primary],
    script:
        "../scripts/result_tables.py"


rule model_tables:
    """Each arm's size, and how each of its seeds trained."""
    input:
        expand(rules.train.output.summary, arm=plan.arms, seed=settings.seeds),
    output:
        models="results/tables/models.csv",
        training="results/tables/training.csv",
    log:
        "results/logs/tables/models.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("model_tables"),
        data=DATA,
        tokenizations={arm: plan.tokenization_of(arm) for arm in plan.arms},
    script:
        "../scripts/model_tables.py"


rule figure:
    """Draw one figure of one experiment."""
    input:
        lambda w: expand(rules.evaluate.output.metrics, experiment=w.experiment, seed=settings.seeds),
    output:
        pdf="results/figures/{experiment}_{figure}.pdf",
        png="results/figures/{experiment}_{figure}.png",
    log:
        "results/logs/figures/{experiment}_{figure}.log",
    wildcard_constraints:
        figure="sweep",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("figure"),
        data=DATA,
        title=lambda w: settings.experiment_definitions[w.experiment].title or w.experiment,
        arms=lambda w: {arm: settings.arms[arm].plain() for arm in plan.arms_of(w.experiment)},
        reference=lambda w: settings.experiment_definitions[w.experiment].reference,
        outcome_titles=lambda w: {name: o.title or name for name, o in settings.outcomes_of(w.experiment).items()},
        interval=f"{100 * settings.statistics.confidence:g}% bootstrap intervals over {settings.protocol.resample}",
    script:
        "../scripts/figure.py"
