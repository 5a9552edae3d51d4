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
