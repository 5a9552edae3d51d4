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
