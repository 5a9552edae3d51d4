rule meds:
    """Read the source once, into a MEDS dataset of patient shards."""
    input:
        lambda _: [str(path) for path in plan.source.files],
    output:
        directory("results/meds"),
    log:
        "results/logs/meds.log",
    conda:
        CPU_ENV
    threads: 8
    resources:
        **STAGE,
    params:
        code=code_of("meds_dataset"),
        data=DATA,
        kind=plan.source.kind,
        source=lambda _: source_settings(),
        shards=len(plan.shards),
        split_seed=settings.split_seed,
    script:
        "../scripts/meds_dataset.py"
