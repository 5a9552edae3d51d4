from repbench.report.contents import Contents

contents = Contents(plan, this_run.second)
LABELLED = {"admissions": rules.cohort.output.admissions, **dict(rules.labels.output.items())}


rule probe:
    """Fit a linear probe for each outcome, and predict the held-out split."""
    input:
        **LABELLED,
        hidden=rules.hidden_states.output[0],
    output:
        predictions=f"{RUN}/predictions.parquet",
        probes=f"{RUN}/probes.csv",
        weights=f"{RUN}/weights.parquet",
        usage=f"{RUN}/usage.json",
    log:
        "results/logs/probe/{arm}/seed-{seed}.log",
    conda:
        CPU_ENV
    threads: size.resources.threads
    resources:
        **SCAN,
    params:
        code=code_of("probe"),
        data=DATA,
        tasks=lambda w: plan.tasks_of_arm(w.arm),
        probes=settings.probes.penalties,
        usage=lambda w: this_run.usage_of(w.arm),
    script:
        "../scripts/probe.py"


include: "baselines.smk"


rule evaluate:
    """Score an experiment's arms and baselines with intervals, and test each against the reference."""
    input:
        predictions=lambda w: of_experiment(w.experiment, "predictions.parquet", w.seed),
        probes=lambda w: of_experiment(w.experiment, "probes.csv", w.seed),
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
        arms=lambda w: list(plan.folders_of(w.experiment)),
        reference=lambda w: settings.experiment_definitions[w.experiment].reference,
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: contents.resampling(w.experiment),
        seeds=len(settings.seeds),
    script:
        "../scripts/evaluate.py"


rule meds_evaluation:
    """Write an arm's binary predictions as meds-evaluation reads them, a file for each outcome."""
    input:
        predictions=rules.probe.output.predictions,
        weights=rules.probe.output.weights,
        admissions=rules.cohort.output.admissions,
        meds=rules.meds.output[0],
    output:
        directory(f"{RUN}/meds_evaluation"),
    log:
        "results/logs/meds_evaluation/{arm}/seed-{seed}.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("meds_predictions"),
        data=DATA,
        observation_hours=settings.observation_hours,
    script:
        "../scripts/meds_predictions.py"
