FIRST_SEED = settings.seeds[0]


rule embedding_table:
    """The geometry of the bins' embeddings, or how well they tell normal from abnormal."""
    input:
        tokenizers=lambda w: expand(rules.vocabulary.output[0], tokenization=contents.tokenizations_for(w.analysis)),
        counts=lambda w: expand(rules.training_counts.output[0], cohort=contents.cohorts_for(w.analysis)),
        checkpoints=lambda w: expand(rules.train.output.checkpoint, arm=contents.arms_for(w.analysis), seed=FIRST_SEED),
    output:
        "results/tables/{analysis}.csv",
    log:
        "results/logs/tables/{analysis}.log",
    wildcard_constraints:
        analysis="embeddings|boundary_probe",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("embedding_table"),
        data=DATA,
        arms=lambda w: contents.arms_for(w.analysis),
        concepts=contents.concepts,
        min_count=settings.report.min_count,
    script:
        "../scripts/embedding_table.py"


rule value_norms_table:
    """The norms of xVal's hidden states at [NUM], on a sample small enough for a CPU."""
    input:
        checkpoints=lambda w: expand(
            rules.train.output.checkpoint, arm=contents.arms_for("value_norms"), seed=FIRST_SEED
        ),
        timelines=lambda _: [path for arm in contents.arms_for("value_norms") for path in timelines_of(arm)],
        admissions=rules.cohort.output.admissions,
    output:
        "results/tables/value_norms.csv",
    log:
        "results/logs/tables/value_norms.log",
    conda:
        CPU_ENV
    threads: size.resources.threads
    resources:
        **STAGE,
    params:
        code=code_of("value_norms_table"),
        data=DATA,
        timelines=lambda _: {arm: timelines_of(arm) for arm in contents.arms_for("value_norms")},
        min_count=settings.report.min_count,
    script:
        "../scripts/value_norms_table.py"
