from repbench.pipeline.planning.report import EvaluationParams

evaluation_params = EvaluationParams(plan)
TOKENIZATIONS = list(dict.fromkeys(plan.tokenization_of(arm) for arm in plan.arms))
DATA_TABLES = [
    "attrition",
    "samples",
    "events",
    "columns",
    "skipped",
    "concepts",
    "outcomes",
    "tokenizations",
    "thresholds",
    "cost",
]


rule audit_sample:
    """Rewrite the events after the prediction time for a few samples, for the leakage audits."""
    input:
        meds=rules.meds.output[0],
        samples=rules.samples.output.samples,
    output:
        directory("results/audit/sample"),
    log:
        "results/logs/audit/sample.log",
    priority: BEFORE_TRAINING
    resources:
        **QUICK,
    params:
        data=DATA,
        coding=plan.site.coding.as_dict(),
        sampling=settings.sampling,
        delay={"coding_delay_days": settings.coding_delay_days},
    script:
        "../scripts/audit_sample.py"


rule audit:
    """Fail if the future reaches an early timeline, a patient is in two splits, or a billing code comes too soon."""
    input:
        sample=rules.audit_sample.output[0],
        tokenizer=rules.vocabulary.output[0],
        timelines=rules.timelines.output.timelines,
        early=rules.sample_timelines.output[0],
        samples=rules.samples.output.samples,
        codes=rules.cohort.output.codes,
    output:
        "results/audit/{tokenization}.json",
    log:
        "results/logs/audit/{tokenization}.log",
    priority: BEFORE_TRAINING
    resources:
        **QUICK,
    params:
        data=DATA,
        coding=plan.site.coding.as_dict(),
        window=WINDOW,
    script:
        "../scripts/audit.py"


rule concepts_table:
    """Tabulate each concept's codes, units and range of values."""
    input:
        events=EVENTS,
        admissions=rules.cohort.output.admissions,
        codes=rules.cohort.output.codes,
    output:
        "results/tables/concepts.csv",
    log:
        "results/logs/tables/concepts.log",
    priority: BEFORE_TRAINING
    resources:
        **SCAN,
    params:
        data=DATA,
        concepts=CONCEPTS,
        min_count=settings.report.min_count,
    script:
        "../scripts/concepts_table.py"


rule data_tables:
    """Count what the source held and what was left out, and list the arms that were skipped."""
    input:
        meds=rules.meds.output[0],
        counts=expand(rules.events.output.counts, shard=plan.shards),
        history_counts=rules.histories.output.counts if "patient" in plan.histories else [],
    output:
        events="results/tables/events.csv",
        columns="results/tables/columns.csv",
        skipped="results/tables/skipped.csv",
    log:
        "results/logs/tables/data.log",
    priority: BEFORE_TRAINING
    localrule: True
    resources:
        **TRIVIAL,
    params:
        data=DATA,
        skipped=[list(row) for row in plan.skipped_arms],
    script:
        "../scripts/data_tables.py"


rule tokenization_tables:
    """Tabulate each tokenization's sizes and lengths, and the thresholds that it blurs."""
    input:
        tokenizers=expand(rules.vocabulary.output[0], tokenization=TOKENIZATIONS),
        timelines=expand(f"{TOKENIZED}.arrow", tokenization=TOKENIZATIONS, shard=plan.shards),
        summaries=expand(f"{TOKENIZED}.json", tokenization=TOKENIZATIONS, shard=plan.shards),
        early=expand(rules.sample_timelines.output[0], tokenization=TOKENIZATIONS),
        counts=[counts_of(plan.tokenizations[name]) for name in TOKENIZATIONS],
    output:
        tokenizations="results/tables/tokenizations.csv",
        thresholds="results/tables/thresholds.csv",
    log:
        "results/logs/tables/tokenizations.log",
    priority: BEFORE_TRAINING
    resources:
        **SCAN,
    params:
        data=DATA,
        outcomes=OUTCOMES,
        concepts=CONCEPTS,
    script:
        "../scripts/tokenization_tables.py"


rule cost_table:
    """Estimate each arm's tokens, parameters and GPU hours."""
    input:
        [[*timelines_of(arm), sample_timelines_of(arm), *plan.model_inputs(arm)] for arm in plan.arms],
        gpu_check=[] if settings.gpu_tflops else measured_speed,
    output:
        "results/tables/cost.csv",
    log:
        "results/logs/tables/cost.log",
    priority: BEFORE_TRAINING
    resources:
        **SCAN,
    params:
        data=DATA,
        arms={arm: [timelines_of(arm), plan.training(arm), plan.search_trials(arm)] for arm in plan.arms},
        early={arm: sample_timelines_of(arm) for arm in plan.arms},
        recipes={arm: settings.arms[arm].recipe for arm in plan.arms},
        seeds={arm: settings.seeds_of_arm(arm) for arm in plan.arms},
        gpu_tflops=settings.gpu_tflops,
    script:
        "../scripts/cost_table.py"


rule preflight:
    """Write one page on the data, the labels, the tokenizations and the cost, before any training."""
    input:
        tables=expand("results/tables/{table}.csv", table=DATA_TABLES),
        audits=expand(rules.audit.output[0], tokenization=TOKENIZATIONS),
    output:
        page="results/preflight.html",
        text="results/preflight.txt",
    log:
        "results/logs/preflight.log",
    priority: BEFORE_TRAINING
    localrule: True
    resources:
        **TRIVIAL,
    params:
        outcomes=OUTCOMES,
        run={
            "data": DATA,
            "site": plan.site_name,
            "size": settings.size,
            "is_pilot": bool(settings.max_patients),
            "baselines": list(settings.baselines),
            "experiments": {
                name: {
                    "seeds": len(settings.seeds_of(name)),
                    "outcomes": list(settings.outcomes_of(name)),
                    "cohort": evaluation_params.resampling(name)["cohort"],
                }
                for name in plan.experiments
            },
            "context": size.context,
            "prediction_times": plan.prediction_times,
            "readouts": [name for name in settings.readouts if name != "probe"],
            "histories": plan.histories,
            "coding_delay_days": settings.coding_delay_days,
            "confidence": settings.statistics.confidence,
            "min_count": settings.report.min_count,
        },
    script:
        "../scripts/preflight.py"
