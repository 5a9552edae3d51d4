from dataclasses import asdict

from repbench.sources.registry import built_in_source
from repbench.sources.source import DEMO

# `snakemake download` fetches the MIMIC-IV demo, unless the run's data is another open dataset.
OPEN_DATA = plan.source if plan.source.is_downloaded else built_in_source(DEMO, patients=0, seed=0)
CHOICE_OF_PATIENTS = {"split_seed": settings.split_seed, "max_patients": settings.max_patients}


rule download:
    """Fetch an open dataset. This runs locally, since compute nodes may have no network."""
    output:
        directory(OPEN_DATA.folder),
    log:
        "results/logs/download.log",
    localrule: True
    resources:
        **TRIVIAL,
    params:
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
    threads: 8
    resources:
        **STAGE,
    params:
        data=DATA,
        kind=plan.source.kind,
        folder_key="data",
        source=lambda _: {**this_run.source, **this_run.reading_of(plan)},
        # Snakemake compares params as a set, and would miss two numbers that change places.
        layout={"shards": len(plan.shards), **CHOICE_OF_PATIENTS},
    script:
        "../scripts/meds_dataset.py"


OUTCOMES = settings.label_rules
CONCEPTS = {name: concept.as_dict() for name, concept in plan.site.concepts.items()}


rule cohort:
    """Find the stays and the patients with their splits, and choose the admissions to pretrain on."""
    input:
        meds=rules.meds.output[0],
    output:
        admissions="results/cohort/admissions.parquet",
        stays="results/cohort/stays.parquet",
        patients="results/cohort/patients.parquet",
        codes="results/cohort/codes.parquet",
        attrition="results/tables/attrition.csv",
    log:
        "results/logs/cohort.log",
    priority: BEFORE_TRAINING
    resources:
        **QUICK,
    params:
        data=DATA,
        coding=plan.site.coding.as_dict(),
        pretraining={
            "hours": settings.pretraining_hours,
            "keep_settled": settings.sampling["keep_settled"],
            "needs_admissions": plan.has_admissions,
        },
    script:
        "../scripts/cohort.py"


rule events:
    """Join one shard's events to their admissions, and put them in timeline order."""
    input:
        meds=rules.meds.output[0],
        stays=rules.cohort.output.stays,
        codes=rules.cohort.output.codes,
    output:
        events="results/cohort/events/{shard}.parquet",
        counts="results/cohort/events/{shard}.csv",
    log:
        "results/logs/events/{shard}.log",
    priority: BEFORE_TRAINING
    resources:
        **PER_SHARD,
    params:
        data=DATA,
        duplicates=plan.site.coding.duplicates,
    script:
        "../scripts/events.py"


EVENTS = expand(rules.events.output.events, shard=plan.shards)


rule histories:
    """Put each patient's events in order, in and between admissions, with billing codes after their delay."""
    input:
        meds=rules.meds.output[0],
        stays=rules.cohort.output.stays,
        patients=rules.cohort.output.patients,
        codes=rules.cohort.output.codes,
    output:
        events=expand("results/cohort/histories/{shard}.parquet", shard=plan.shards),
        counts="results/cohort/histories/counts.csv",
    log:
        "results/logs/histories.log",
    priority: BEFORE_TRAINING
    resources:
        **STAGE,
    params:
        data=DATA,
        coding=plan.site.coding.as_dict(),
        delay={"coding_delay_days": settings.coding_delay_days},
    script:
        "../scripts/histories.py"


# By outcome: the column that holds its labels, and its files with their digests.
LABEL_FILES = {
    name: {"column": settings.outcomes[name].label_column, "files": files}
    for name, files in this_run.label_digests.items()
}


rule samples:
    """Choose the prediction times: hours of each admission, discharges, and those of the label files."""
    input:
        meds=rules.meds.output[0],
        stays=rules.cohort.output.stays,
        patients=rules.cohort.output.patients,
    output:
        samples="results/cohort/samples.parquet",
        counts="results/tables/samples.csv",
    log:
        "results/logs/samples.log",
    priority: BEFORE_TRAINING
    resources:
        **QUICK,
    params:
        data=DATA,
        coding=plan.site.coding.as_dict(),
        sampling=settings.sampling,
        label_files=lambda _: LABEL_FILES,
        encoding=plan.label_encoding,
    script:
        "../scripts/samples.py"


rule labels:
    """Label every outcome, leaving out the samples that had it by the prediction time."""
    input:
        meds=rules.meds.output[0],
        events=EVENTS,
        samples=rules.samples.output.samples,
        stays=rules.cohort.output.stays,
        patients=rules.cohort.output.patients,
        codes=rules.cohort.output.codes,
    output:
        labels="results/cohort/labels.parquet",
        summary="results/tables/outcomes.csv",
    log:
        "results/logs/labels.log",
    priority: BEFORE_TRAINING
    resources:
        **SCAN,
    params:
        data=DATA,
        outcomes=OUTCOMES,
        concepts=CONCEPTS,
        label_files=lambda _: LABEL_FILES,
        encoding=plan.label_encoding,
        labelling=settings.labelling | {"data_end": settings.sampling["data_end"]},
    script:
        "../scripts/labels.py"
