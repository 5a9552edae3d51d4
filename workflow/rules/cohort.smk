from dataclasses import asdict

from repbench.sources.registry import built_in_source
from repbench.sources.source import DEMO

# `snakemake download` fetches the MIMIC-IV demo, unless the run's data is another open dataset.
OPEN_DATA = plan.source if plan.source.is_downloaded else built_in_source(DEMO, patients=0, seed=0)


rule download:
    """Fetch an open dataset. This runs locally, since compute nodes may have no network."""
    output:
        directory(OPEN_DATA.folder),
    log:
        "results/logs/download.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("download"),
        published=asdict(OPEN_DATA.download),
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


OUTCOMES = {
    name: outcome.model_dump(mode="json", exclude={"title", "primary"}) for name, outcome in settings.outcomes.items()
}
CONCEPTS = {name: concept.as_dict() for name, concept in plan.site.concepts.items()}
KEEP_SETTLED = settings.protocol.settled_outcomes == "label"


rule cohort:
    """Choose the admissions, with their splits and the attrition table."""
    input:
        meds=rules.meds.output[0],
    output:
        admissions="results/cohort/admissions.parquet",
        stays="results/cohort/stays.parquet",
        codes="results/cohort/codes.parquet",
        attrition="results/tables/attrition.csv",
    log:
        "results/logs/cohort.log",
    priority: BEFORE_TRAINING
    conda:
        CPU_ENV
    resources:
        **QUICK,
    params:
        code=code_of("cohort"),
        data=DATA,
        coding=plan.site.coding.as_dict(),
        observation_hours=settings.observation_hours,
        keep_settled=KEEP_SETTLED,
    script:
        "../scripts/cohort.py"


rule events:
    """Join one shard's events to the cohort, and put them in timeline order."""
    input:
        meds=rules.meds.output[0],
        admissions=rules.cohort.output.admissions,
        stays=rules.cohort.output.stays,
        codes=rules.cohort.output.codes,
    output:
        events="results/cohort/events/{shard}.parquet",
        counts="results/cohort/events/{shard}.csv",
    log:
        "results/logs/events/{shard}.log",
    priority: BEFORE_TRAINING
    conda:
        CPU_ENV
    resources:
        **PER_SHARD,
    params:
        code=code_of("events"),
        data=DATA,
        duplicates=plan.site.coding.duplicates,
    script:
        "../scripts/events.py"


EVENTS = expand(rules.events.output.events, shard=plan.shards)


rule labels:
    """Label every outcome, leaving out the admissions that had it by the prediction time."""
    input:
        meds=rules.meds.output[0],
        events=EVENTS,
        admissions=rules.cohort.output.admissions,
        stays=rules.cohort.output.stays,
        codes=rules.cohort.output.codes,
    output:
        labels="results/cohort/labels.parquet",
        summary="results/tables/outcomes.csv",
    log:
        "results/logs/labels.log",
    priority: BEFORE_TRAINING
    conda:
        CPU_ENV
    resources:
        **SCAN,
    params:
        code=code_of("labels"),
        data=DATA,
        outcomes=OUTCOMES,
        concepts=CONCEPTS,
        label_files=lambda _: this_run.label_digests,
        encoding=plan.label_encoding,
        labelling=settings.labelling,
    script:
        "../scripts/labels.py"
