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


rule experiment_tables:
    """An experiment's scores beside their tests, its calibration, and its means along each axis and against compute."""
    input:
        metrics=lambda w: expand(rules.evaluate.output.metrics, experiment=w.experiment, seed=settings.seeds),
        comparisons=lambda w: expand(rules.evaluate.output.comparisons, experiment=w.experiment, seed=settings.seeds),
        predictions=lambda w: expand(
            rules.probe.output.predictions, arm=plan.arms_of(w.experiment), seed=settings.seeds
        ),
        verdicts=rules.verdicts.output.verdicts,
        trainings=lambda w: expand(rules.train.output.summary, arm=plan.arms_of(w.experiment), seed=settings.seeds),
        admissions=rules.cohort.output.admissions,
    output:
        compute="results/tables/{experiment}_compute.csv",
        differences="results/tables/{experiment}_differences.csv",
        calibration="results/tables/{experiment}_calibration.csv",
        axes="results/tables/{experiment}_axes.csv",
    log:
        "results/logs/tables/{experiment}.log",
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("experiment_tables"),
        data=DATA,
        view=lambda w: contents.view(w.experiment),
        seeds=list(settings.seeds),
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: contents.resampling(w.experiment),
        adjusted_apart=contents.adjusted_apart,
        include_few_cases=settings.report.thin_outcomes_in_means,
    script:
        "../scripts/experiment_tables.py"


rule loss_table:
    """The loss curves of an experiment's arms."""
    input:
        lambda w: expand(rules.train.output.curve, arm=plan.arms_of(w.experiment), seed=settings.seeds),
    output:
        "results/tables/{experiment}_loss.csv",
    log:
        "results/logs/tables/{experiment}/loss.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("loss_table"),
        data=DATA,
        arms=lambda w: plan.arms_of(w.experiment),
        seeds=list(settings.seeds),
    script:
        "../scripts/loss_table.py"


rule controls_table:
    """Judge the mapped arm against its two controls."""
    input:
        predictions=lambda w: expand(
            rules.probe.output.predictions, arm=plan.arms_of(w.experiment), seed=settings.seeds
        ),
        admissions=rules.cohort.output.admissions,
    output:
        "results/tables/{experiment}_controls.csv",
    log:
        "results/logs/tables/{experiment}/controls.log",
    wildcard_constraints:
        experiment=one_of(filter(contents.controls_of, plan.experiments)),
    conda:
        CPU_ENV
    resources:
        **STAGE,
    params:
        code=code_of("controls_table"),
        data=DATA,
        arms=lambda w: plan.arms_of(w.experiment),
        compared=lambda w: contents.controls_of(w.experiment),
        seeds=list(settings.seeds),
        tasks=lambda w: plan.tasks_of_experiment(w.experiment),
        resampling=lambda w: contents.resampling(w.experiment),
        min_cases=contents.min_cases,
    script:
        "../scripts/controls_table.py"


LENGTH_LEVELS = {"lengths_fusion": ["unfused", "fused"], "lengths_time": ["time tokens", "no time tokens"]}


rule cohort_tables:
    """The outcomes' definitions, and the counts and summaries of each cohort."""
    input:
        admissions=rules.cohort.output.admissions,
        codes=rules.cohort.output.codes,
        attrition=rules.cohort.output.attrition,
        labels=rules.labels.output.labels,
        events=EVENTS,
    output:
        outcome_definitions="results/tables/outcome_definitions.csv",
        cohort_splits="results/tables/cohort_splits.csv",
        cohort_events="results/tables/cohort_events.csv",
        outcome_counts="results/tables/outcome_counts.csv",
        outcome_summaries="results/tables/outcome_summaries.csv",
    log:
        "results/logs/tables/cohorts.log",
    conda:
        CPU_ENV
    resources:
        **SCAN,
    params:
        code=code_of("cohort_tables"),
        data=DATA,
        outcomes=OUTCOMES,
        concepts=CONCEPTS,
        outcomes_by_cohort=contents.outcomes_by_cohort,
        observation_hours=settings.observation_hours,
        protocol=settings.protocol.plain(),
    script:
        "../scripts/cohort_tables.py"


rule code_map_tables:
    """The items that each code map renamed, and the share of events that it covers."""
    input:
        tokenizers=lambda w: expand(rules.vocabulary.output[0], tokenization=contents.tokenizations_for("code_maps")),
        counts=lambda w: expand(rules.training_counts.output[0], cohort=contents.cohorts_for("code_maps")),
    output:
        "results/tables/code_maps.csv",
        "results/tables/code_map_coverage.csv",
    log:
        "results/logs/tables/code_maps.log",
    conda:
        CPU_ENV
    resources:
        **SCAN,
    params:
        code=code_of("code_map_tables"),
        data=DATA,
        arms=lambda _: contents.arms_for("code_maps"),
        min_count=settings.report.min_count,
    script:
        "../scripts/code_map_tables.py"


rule length_tables:
    """The lengths of timelines under two tokenizations that differ in one thing."""
    input:
        first=lambda w: timelines_of(contents.arms_for(w.analysis)[0]),
        second=lambda w: timelines_of(contents.arms_for(w.analysis)[1]),
        admissions=rules.cohort.output.admissions,
    output:
        "results/tables/{analysis}.csv",
        "results/tables/{analysis}_summary.csv",
    log:
        "results/logs/tables/{analysis}.log",
    wildcard_constraints:
        analysis=one_of(LENGTH_LEVELS),
    conda:
        CPU_ENV
    resources:
        **SCAN,
    params:
        code=code_of("length_tables"),
        data=DATA,
        arms=lambda w: contents.arms_for(w.analysis),
        levels=lambda w: LENGTH_LEVELS[w.analysis],
        window=WINDOW,
        min_count=settings.report.min_count,
    script:
        "../scripts/length_tables.py"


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


from repbench.pipeline.report_plan import ANALYSIS_FIGURES, EXPERIMENT_FIGURES


rule figure:
    """Draw one figure of one experiment."""
    input:
        lambda w: (
            expand(rules.evaluate.output.metrics, experiment=w.experiment, seed=settings.seeds)
            if w.figure == "sweep"
            else f"results/tables/{w.experiment}_{w.figure}.csv"
        ),
    output:
        pdf="results/figures/{experiment}_{figure}.pdf",
        png=report(
            "results/figures/{experiment}_{figure}.png",
            category="{experiment}",
            labels={"figure": "{figure}", "data": DATA},
        ),
    log:
        "results/logs/figures/{experiment}_{figure}.log",
    wildcard_constraints:
        figure=one_of(EXPERIMENT_FIGURES),
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("figure"),
        data=DATA,
        view=lambda w: contents.view(w.experiment),
    script:
        "../scripts/figure.py"


rule analysis_figure:
    """Draw a figure that belongs to no one experiment."""
    input:
        "results/tables/{figure}.csv",
    output:
        pdf="results/figures/{figure}.pdf",
        png=report(
            "results/figures/{figure}.png", category="Representations", labels={"figure": "{figure}", "data": DATA}
        ),
    log:
        "results/logs/figures/{figure}.log",
    wildcard_constraints:
        figure=one_of([*ANALYSIS_FIGURES, *contents.beside]),
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("figure"),
        data=DATA,
        view=lambda w: contents.view_of(w.figure),
    script:
        "../scripts/figure.py"


REPORTED = [
    "results/report.html",
    "results/tables/verdicts.csv",
    *expand("results/tables/{table}.tex", table=contents.printed_tables),
    *expand("results/figures/{figure}.pdf", figure=contents.figures),
]


rule latex_table:
    """Print one table in LaTeX, masked as it is in the report."""
    input:
        lambda w: expand("results/tables/{table}.csv", table=contents.sources_of(w.table)),
    output:
        "results/tables/{table}.tex",
    log:
        "results/logs/latex/{table}.log",
    wildcard_constraints:
        table=one_of(contents.printed_tables),
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("latex_table"),
        data=DATA,
        view=lambda w: contents.view_of(w.table),
    script:
        "../scripts/latex_table.py"


rule report_page:
    """One page to send on: the findings, the figures, the tables, the methods and the provenance."""
    input:
        tables=expand("results/tables/{table}.csv", table=contents.report_tables),
        figures=expand("results/figures/{figure}.png", figure=contents.figures),
    output:
        "results/report.html",
    log:
        "results/logs/report.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("report_page"),
        data=DATA,
        study=contents.study,
    script:
        "../scripts/report_page.py"
