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
        thin_below=contents.thin_below,
    script:
        "../scripts/probing.py"


use rule verdict_tables as probing_table with:
    input:
        probing=lambda w: expand(rules.probing.output[0], experiment=w.experiment, arm=plan.arms_of(w.experiment)),
    output:
        probing="results/tables/{experiment}_probing.csv",
    log:
        "results/logs/tables/{experiment}/probing.log",
