rule verdicts:
    """Judge each arm allowing for seeds, patients and the number of comparisons, and recommend one if that allows."""
    input:
        predictions=lambda w: of_experiment(w.experiment, "predictions.parquet", settings.seeds),
        probes=lambda w: of_experiment(w.experiment, "probes.csv", settings.seeds),
        admissions=rules.cohort.output.admissions,
        labels=rules.labels.output.labels,
    output:
        verdicts="results/tables/{experiment}_verdicts.csv",
        baselines="results/tables/{experiment}_baselines.csv",
        pairs="results/tables/{experiment}_pairs.csv",
        recommended="results/tables/{experiment}_recommended.csv",
    log:
        "results/logs/tables/{experiment}/verdicts.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("verdicts"),
        data=DATA,
        runs=lambda w: {
            name: expand(RUN, arm=folder, seed=settings.seeds)
            for name, folder in plan.folders_of(w.experiment).items()
        },
        names=lambda w: {
            "arms": plan.arms_of(w.experiment),
            "candidates": contents.candidates_of(w.experiment),
            "reference": settings.experiment_definitions[w.experiment].reference,
            "stand_in": plan.reference_of(w.experiment),
            "pairs": plan.pairs_of(w.experiment),
        },
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: contents.resampling(w.experiment),
        thin_below=contents.thin_below,
    script:
        "../scripts/verdicts.py"


rule verdict_tables:
    """Gather the verdicts and the recommendations of all experiments."""
    input:
        verdicts=expand(rules.verdicts.output.verdicts, experiment=plan.experiments),
        recommended=expand(rules.verdicts.output.recommended, experiment=plan.experiments),
    output:
        verdicts="results/tables/verdicts.csv",
        recommended="results/tables/recommended.csv",
    log:
        "results/logs/tables/verdicts.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("joined_tables"),
        data=DATA,
    script:
        "../scripts/joined_tables.py"
