from functools import partial

from repbench.config.baselines import BASELINES

LABELLED = {"samples": rules.samples.output.samples, **dict(rules.labels.output.items())}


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
    threads: size.resources.threads
    resources:
        **SCAN,
    params:
        data=DATA,
        tasks=lambda w: plan.tasks_of_arm(w.arm),
        probes=settings.probes.penalties,
        usage=lambda w: this_run.usage_of(w.arm),
    script:
        "../scripts/probe.py"


rule evaluate:
    """Score an experiment's arms and baselines with intervals, and test each against the reference."""
    input:
        predictions=lambda w: experiment_files(w.experiment, "predictions.parquet", w.seed),
        probes=lambda w: experiment_files(w.experiment, "probes.csv", w.seed),
        samples=rules.samples.output.samples,
    output:
        metrics="results/evaluation/{experiment}/seed-{seed}/metrics.csv",
        comparisons="results/evaluation/{experiment}/seed-{seed}/comparisons.csv",
    log:
        "results/logs/evaluate/{experiment}/seed-{seed}.log",
    resources:
        **STAGE,
    params:
        data=DATA,
        arms=lambda w: list(plan.folders_of(w.experiment)),
        reference=lambda w: settings.experiment_definitions[w.experiment].reference,
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: evaluation_params.resampling(w.experiment),
        seeds=lambda w: len(settings.seeds_of(w.experiment)),
    script:
        "../scripts/evaluate.py"


rule meds_evaluation:
    """Write an arm's binary predictions as meds-evaluation reads them, a file for each outcome."""
    input:
        predictions=rules.probe.output.predictions,
        weights=rules.probe.output.weights,
        meds=rules.meds.output[0],
    output:
        directory(f"{RUN}/meds_evaluation"),
    log:
        "results/logs/meds_evaluation/{arm}/seed-{seed}.log",
    localrule: True
    resources:
        **TRIVIAL,
    params:
        data=DATA,
    script:
        "../scripts/meds_predictions.py"


# Each entry of BASELINES gets the rules of its kind, named after it.
BASELINE_RUN = "results/arms/{baseline}_{experiment}/seed-{seed}"
BASELINE_INPUTS = {
    "samples": rules.samples.output.samples,
    "codes": rules.cohort.output.codes,
    "sample": ancient(rules.audit_sample.output[0]),
}
BASELINE_SETTINGS = {
    "min_patients": settings.protocol.min_code_patients,
    "max_features": settings.baseline_features,
}


for baseline_name, baseline_run, baseline_code in baselines_of_kind("model"):

    rule:
        """Audit a baseline's features and fit its model, once for the experiments that would have the same fit."""
        name:
            baseline_name
        input:
            **(LABELLED | BASELINE_INPUTS),
            events=lambda w: events_of(plan.shared_fits[w.fit].reads["history"]),
        output:
            predictions=f"results/{baseline_name}/{{fit}}/seed-{{seed}}/predictions.parquet",
            probes=f"results/{baseline_name}/{{fit}}/seed-{{seed}}/probes.csv",
        log:
            f"results/logs/{baseline_name}/{{fit}}/seed-{{seed}}.log",
        wildcard_constraints:
            fit=one_of(plan.shared_fits),
        resources:
            **STAGE,
        params:
            data=DATA,
            baseline=baseline_code,
            settings=BASELINE_SETTINGS,
            reads=lambda w: plan.shared_fits[w.fit].reads,
            tasks=lambda w: plan.shared_fits[w.fit].tasks,
        script:
            "../scripts/baseline.py"

    rule:
        """Copy the results of a shared fit to an experiment's folder."""
        name:
            f"shared_{baseline_name}"
        input:
            partial(shared_fit, baseline_name),
        output:
            predictions=f"{baseline_run}/predictions.parquet",
            probes=f"{baseline_run}/probes.csv",
        log:
            f"results/logs/shared_{baseline_name}/{{experiment}}/seed-{{seed}}.log",
        localrule: True
        resources:
            **TRIVIAL,
        script:
            "../scripts/copies.py"


for baseline_name, baseline_run, baseline_code in baselines_of_kind("features"):

    rule:
        """Compute and audit a baseline's features, for the probes."""
        name:
            baseline_name
        input:
            **BASELINE_INPUTS,
            events=lambda w: events_of(reference_spec(w).history),
            counts=lambda w: counts_of(reference_spec(w)),
            audit=lambda w: audit_of(plan.reference_of(w.experiment)),
        output:
            f"{baseline_run}/hidden.parquet",
        log:
            f"results/logs/{baseline_name}/{{experiment}}/seed-{{seed}}.log",
        resources:
            **STAGE,
        params:
            data=DATA,
            baseline=baseline_code,
            settings=BASELINE_SETTINGS,
            tokenizer=lambda w: tokenizer_params(reference_spec(w), reference_spec(w).name),
            window=WINDOW,
        script:
            "../scripts/baseline.py"


for baseline_name, baseline_run, baseline_code in baselines_of_kind("gpu_states"):

    rule:
        """Compute a baseline's states from the reference arm's timelines, for the probes."""
        name:
            f"{baseline_name}_states"
        input:
            timelines=lambda w: sample_timelines_of(plan.reference_of(w.experiment)),
            model_inputs=lambda w: plan.model_inputs(plan.reference_of(w.experiment)),
            audit=lambda w: audit_of(plan.reference_of(w.experiment)),
        output:
            f"{baseline_run}/hidden.parquet",
        log:
            f"results/logs/{baseline_name}_states/{{experiment}}/seed-{{seed}}.log",
        threads: size.resources.threads
        resources:
            **ON_GPU,
        params:
            data=DATA,
            baseline=baseline_code,
            model=lambda w: plan.model_of(plan.reference_of(w.experiment)),
            pooling=settings.probes.pooling,
        script:
            "../scripts/gpu_baseline.py"


use rule probe as baseline_probe with:
    input:
        **LABELLED,
        hidden=f"{BASELINE_RUN}/hidden.parquet",
    output:
        predictions=f"{BASELINE_RUN}/predictions.parquet",
        probes=f"{BASELINE_RUN}/probes.csv",
        weights=f"{BASELINE_RUN}/weights.parquet",
    log:
        "results/logs/probe/{baseline}_{experiment}/seed-{seed}.log",
    wildcard_constraints:
        baseline=one_of(name for name, spec in BASELINES.items() if spec.kind != "model"),
    params:
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        usage=None,


# An arm's own input at its initial weights. The baseline `untrained` is the reference arm's.
UNTRAINED_RUN = "results/untrained/{arm}/seed-{seed}"


use rule untrained_states as own_untrained_states with:
    input:
        timelines=lambda w: sample_timelines_of(w.arm),
        model_inputs=lambda w: plan.model_inputs(w.arm),
        audit=lambda w: audit_of(w.arm),
    output:
        f"{UNTRAINED_RUN}/hidden.parquet",
    log:
        "results/logs/own_untrained_states/{arm}/seed-{seed}.log",
    params:
        model=lambda w: plan.model_of(w.arm),


use rule probe as own_untrained_probe with:
    input:
        **LABELLED,
        hidden=f"{UNTRAINED_RUN}/hidden.parquet",
    output:
        predictions=f"{UNTRAINED_RUN}/predictions.parquet",
        probes=f"{UNTRAINED_RUN}/probes.csv",
        weights=f"{UNTRAINED_RUN}/weights.parquet",
    log:
        "results/logs/own_untrained_probe/{arm}/seed-{seed}.log",
    params:
        usage=None,


rule screen:
    """Probe what a tokenization keeps of each code, or the exact values, without training."""
    input:
        **(LABELLED | BASELINE_INPUTS),
        events=lambda w: events_of(plan.screens[w.screen][0].spec.history),
        counts=lambda w: counts_of(plan.screens[w.screen][0].spec),
    output:
        "results/screen/{screen}.csv",
    log:
        "results/logs/screen/{screen}.log",
    wildcard_constraints:
        screen=one_of(plan.screens),
    threads: size.resources.threads
    resources:
        **STAGE,
    params:
        data=DATA,
        screen=screen_params,
        settings=BASELINE_SETTINGS,
        window=WINDOW,
        tasks={name: outcome.task for name, outcome in settings.outcomes.items()},
        probes=settings.probes.penalties,
    script:
        "../scripts/screen.py"


rule verdicts:
    """Judge each arm over all seeds, and recommend one if the evidence allows."""
    input:
        predictions=lambda w: experiment_files(w.experiment, "predictions.parquet"),
        probes=lambda w: experiment_files(w.experiment, "probes.csv"),
        samples=rules.samples.output.samples,
        labels=rules.labels.output.labels,
    output:
        verdicts="results/tables/{experiment}_verdicts.csv",
        baselines="results/tables/{experiment}_baselines.csv",
        pairs="results/tables/{experiment}_pairs.csv",
        families="results/tables/{experiment}_families.csv",
        ranking="results/tables/{experiment}_ranking.csv",
        recommended="results/tables/{experiment}_recommended.csv",
    log:
        "results/logs/tables/{experiment}/verdicts.log",
    resources:
        **STAGE,
    params:
        data=DATA,
        folders=lambda w: {
            name: expand(RUN, arm=folder, seed=settings.seeds_of(w.experiment))
            for name, folder in plan.folders_of(w.experiment).items()
        },
        design=lambda w: {
            "experiment": w.experiment,
            "arms": plan.arms_of(w.experiment),
            "baselines": list(settings.baselines),
            "candidates": evaluation_params.candidates_of(w.experiment),
            "reference": settings.experiment_definitions[w.experiment].reference,
            "fallback": plan.reference_of(w.experiment),
            "pairs": plan.pairs_of(w.experiment),
            "families": {name: each.family for name, each in settings.outcomes_of(w.experiment).items()},
        },
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: evaluation_params.resampling(w.experiment),
        min_cases=evaluation_params.min_cases,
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
    resources:
        **TRIVIAL,
    params:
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
        predictions=lambda w: with_seeds(rules.probe.output.predictions, w),
        hidden=lambda w: with_seeds(rules.hidden_states.output[0], w),
        pooled=lambda w: [path for paths in pooled_states_by_pooling(w).values() for path in paths],
    output:
        "results/evaluation/{experiment}/probing/{arm}.csv",
    log:
        "results/logs/probing/{experiment}/{arm}.log",
    threads: size.resources.threads
    resources:
        **STAGE,
    params:
        data=DATA,
        pooling=settings.probes.pooling,
        pooled=pooled_states_by_pooling,
        shots=lambda w: plan.shots_of(w.experiment),
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        probes=settings.probes.penalties,
        resampling=lambda w: evaluation_params.resampling(w.experiment),
        min_cases=evaluation_params.min_cases,
    script:
        "../scripts/probing.py"


use rule verdict_tables as probing_table with:
    input:
        probing=lambda w: expand(rules.probing.output[0], experiment=w.experiment, arm=plan.arms_of(w.experiment)),
    output:
        probing="results/tables/{experiment}_probing.csv",
    log:
        "results/logs/tables/{experiment}/probing.log",
