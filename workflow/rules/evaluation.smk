from repbench.report.contents import Contents

contents = Contents(plan)


rule probe:
    """Fit a linear probe for each outcome, and predict the held-out split."""
    input:
        hidden=rules.hidden_states.output[0],
        admissions=rules.cohort.output.admissions,
        labels=rules.labels.output.labels,
        summary=rules.labels.output.summary,
    output:
        predictions=f"{RUN}/predictions.parquet",
        probes=f"{RUN}/probes.csv",
    log:
        "results/logs/probe/{arm}/seed-{seed}.log",
    conda:
        CPU_ENV
    threads: size.resources.threads
    resources:
        **STAGE,
    params:
        code=code_of("probe"),
        data=DATA,
        tasks=lambda w: plan.tasks_of_arm(w.arm),
        probes=settings.probes.plain(),
    script:
        "../scripts/probe.py"


rule evaluate:
    """Score an experiment's arms with intervals, and test each against the reference."""
    input:
        predictions=lambda w: expand(rules.probe.output.predictions, arm=plan.arms_of(w.experiment), seed=w.seed),
        probes=lambda w: expand(rules.probe.output.probes, arm=plan.arms_of(w.experiment), seed=w.seed),
        admissions=rules.cohort.output.admissions,
    output:
        metrics="results/evaluation/{experiment}/seed-{seed}/metrics.csv",
        comparisons="results/evaluation/{experiment}/seed-{seed}/comparisons.csv",
    log:
        "results/logs/evaluate/{experiment}/seed-{seed}.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("evaluate"),
        data=DATA,
        arms=lambda w: plan.arms_of(w.experiment),
        reference=lambda w: settings.experiment_definitions[w.experiment].reference,
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: contents.resampling(w.experiment),
    script:
        "../scripts/evaluate.py"
