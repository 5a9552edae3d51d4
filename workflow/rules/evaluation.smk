from repbench.pipeline.report_plan import Contents

contents = Contents(plan, this_run.transfer)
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


def reference_tokenization(wildcards):
    return plan.tokenization_of(plan.reference_of(wildcards.experiment))


rule trees:
    """LightGBM on each code's counts and values, over several windows before the prediction time."""
    input:
        **LABELLED,
        events=EVENTS,
        codes=rules.cohort.output.codes,
        sample=ancient(rules.audit_sample.output[0]),
    output:
        predictions="results/trees/{trees}/seed-{seed}/predictions.parquet",
        probes="results/trees/{trees}/seed-{seed}/probes.csv",
    log:
        "results/logs/trees/{trees}/seed-{seed}.log",
    wildcard_constraints:
        trees=one_of(plan.trees),
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("trees"),
        data=DATA,
        reads=lambda w: plan.trees[w.trees].reads,
        tasks=lambda w: plan.trees[w.trees].tasks,
        observation_hours=settings.observation_hours,
        limits={"min_patients": settings.protocol.min_code_patients, "most": settings.baseline_features},
    script:
        "../scripts/trees.py"


rule shared_trees:
    """Copy to an experiment's folder the results of its trees, which others may share."""
    input:
        lambda w: expand(rules.trees.output, trees=plan.trees_of(w.experiment).name, seed=w.seed),
    output:
        predictions="results/arms/trees_{experiment}/seed-{seed}/predictions.parquet",
        probes="results/arms/trees_{experiment}/seed-{seed}/probes.csv",
    log:
        "results/logs/shared_trees/{experiment}/seed-{seed}.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("copies"),
    script:
        "../scripts/copies.py"


rule bag_of_tokens:
    """Count the reference arm's early events, as codes fused with their deciles."""
    input:
        counts=lambda w: f"results/training_counts/{plan.tokenizations[reference_tokenization(w)].cohort}",
        events=EVENTS,
        admissions=rules.cohort.output.admissions,
        codes=rules.cohort.output.codes,
        sample=ancient(rules.audit_sample.output[0]),
        audit=lambda w: audit_of(plan.reference_of(w.experiment)),
    output:
        "results/arms/bag_of_tokens_{experiment}/seed-{seed}/hidden.parquet",
    log:
        "results/logs/bag_of_tokens/{experiment}/seed-{seed}.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("bag_of_tokens"),
        data=DATA,
        reference=lambda w: plan.tokenizations[reference_tokenization(w)].plain(),
        categories=lambda w: plan.items_for(reference_tokenization(w)),
        fitting=lambda w: fitting_of(reference_tokenization(w)),
        window=WINDOW,
        limits={"features": settings.baseline_features},
    script:
        "../scripts/bag_of_tokens.py"


rule untrained_states:
    """Take the hidden states of the reference arm at its initial weights."""
    input:
        timelines=lambda w: timelines_of(plan.reference_of(w.experiment)),
        sized_by=lambda w: plan.sized_by(plan.reference_of(w.experiment)),
        audit=lambda w: audit_of(plan.reference_of(w.experiment)),
    output:
        "results/arms/untrained_{experiment}/seed-{seed}/hidden.parquet",
    log:
        "results/logs/untrained_states/{experiment}/seed-{seed}.log",
    conda:
        GPU_ENV
    threads: size.resources.threads
    resources:
        **ON_GPU,
    params:
        code=code_of("untrained_states"),
        data=DATA,
        model=lambda w: plan.model_of(plan.reference_of(w.experiment)),
        pooling=settings.probes.pooling,
    script:
        "../scripts/untrained_states.py"


use rule probe as baseline_probe with:
    input:
        **LABELLED,
        hidden="results/arms/{baseline}_{experiment}/seed-{seed}/hidden.parquet",
    output:
        predictions="results/arms/{baseline}_{experiment}/seed-{seed}/predictions.parquet",
        probes="results/arms/{baseline}_{experiment}/seed-{seed}/probes.csv",
        weights="results/arms/{baseline}_{experiment}/seed-{seed}/weights.parquet",
    log:
        "results/logs/probe/{baseline}_{experiment}/seed-{seed}.log",
    params:
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        usage=None,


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
        min_cases=contents.min_cases,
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


wildcard_constraints:
    pooling="last|mean|max",


use rule hidden_states as pooled_states with:
    output:
        f"{RUN}/hidden-{{pooling}}.parquet",
    log:
        "results/logs/hidden_states/{arm}/seed-{seed}-{pooling}.log",
    params:
        pooling="{pooling}",


rule probing:
    """Probe one arm under other poolings, and with few labels."""
    input:
        **LABELLED,
        predictions=expand(rules.probe.output.predictions, seed=settings.seeds, allow_missing=True),
        hidden=expand(rules.hidden_states.output[0], seed=settings.seeds, allow_missing=True),
        pooled=lambda w: expand(
            rules.pooled_states.output[0], pooling=plan.other_poolings_of(w.experiment), seed=settings.seeds, arm=w.arm
        ),
    output:
        "results/evaluation/{experiment}/probing/{arm}.csv",
    log:
        "results/logs/probing/{experiment}/{arm}.log",
    conda:
        CPU_ENV
    threads: size.resources.threads
    resources:
        **STAGE,
    params:
        code=code_of("probing"),
        data=DATA,
        tried=lambda w: {
            "poolings": [settings.probes.pooling, *plan.other_poolings_of(w.experiment)],
            "shots": plan.shots_of(w.experiment),
        },
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        probes=settings.probes.penalties,
        resampling=lambda w: contents.resampling(w.experiment),
        min_cases=contents.min_cases,
    script:
        "../scripts/probing.py"


use rule verdict_tables as probing_table with:
    input:
        probing=lambda w: expand(rules.probing.output[0], experiment=w.experiment, arm=plan.arms_of(w.experiment)),
    output:
        probing="results/tables/{experiment}_probing.csv",
    log:
        "results/logs/tables/{experiment}/probing.log",
