rule download:
    """Fetch the open MIMIC-IV demo. Compute nodes may have no network."""
    output:
        directory(DEMO_FOLDER),
    log:
        "results/logs/download.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("download"),
    script:
        "../scripts/download.py"


rule meds:
    """Read the source once, into a MEDS dataset of patient shards. Its files are tracked by content, in `source`."""
    input:
        rules.download.output if plan.source.is_downloaded else [],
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
        folder_key="data",
        source=lambda _: {**this_run.source, **this_run.reading_of(plan)},
        # Snakemake compares params as a set, and would miss two numbers that change places.
        layout={"shards": len(plan.shards), "split_seed": settings.split_seed},
    script:
        "../scripts/meds_dataset.py"
