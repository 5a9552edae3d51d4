from repbench.config.yaml_files import read_yaml


rule result_tables:
    """Gather the metrics and the comparisons, and adjust the p-values."""
    input:
        metrics=expand(rules.evaluate.output.metrics, experiment=plan.experiments, seed=settings.seeds),
        comparisons=expand(rules.evaluate.output.comparisons, experiment=plan.experiments, seed=settings.seeds),
    output:
        metrics="results/tables/metrics.csv",
        comparisons="results/tables/comparisons.csv",
    log:
        "results/logs/tables/results.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("result_tables"),
        data=DATA,
        adjusted_apart=contents.adjusted_apart,
    script:
        "../scripts/result_tables.py"


rule model_tables:
    """Each arm's size, and how each of its seeds trained."""
    input:
        expand(rules.train.output.summary, arm=plan.arms, seed=settings.seeds),
    output:
        models="results/tables/models.csv",
        training="results/tables/training.csv",
    log:
        "results/logs/tables/models.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("model_tables"),
        data=DATA,
        tokenizations={arm: plan.tokenization_of(arm) for arm in plan.arms},
    script:
        "../scripts/model_tables.py"


rule best_tables:
    """The arm with the highest score on each outcome, and its verdict."""
    input:
        rules.result_tables.output.metrics,
        rules.verdict_tables.output.verdicts,
    output:
        binary="results/tables/best_binary.csv",
        regression="results/tables/best_regression.csv",
    log:
        "results/logs/tables/best.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("best_tables"),
        data=DATA,
    script:
        "../scripts/best_tables.py"


rule replication_tables:
    """This run's prevalences, models and scores beside the paper's printed ones."""
    input:
        expand("results/tables/{table}.csv", table=["metrics", "models", "outcome_counts"]),
    output:
        replication_prevalence="results/tables/replication_prevalence.csv",
        replication_models="results/tables/replication_models.csv",
        replication_scores="results/tables/replication_scores.csv",
    log:
        "results/logs/tables/replication.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("replication_tables"),
        data=DATA,
        printed=lambda _: read_yaml(WORKFLOW / "config" / "paper_results.yaml"),
    script:
        "../scripts/replication_tables.py"
