second = this_run.transfer
SECOND_SHARDS = range(second.source.shard_count())
SECOND_CONCEPTS = {name: concept.as_dict() for name, concept in second.site.concepts.items()}

config.update(transfer_data=str(second.source.folder))


use rule meds as transfer_meds with:
    input:
        [],
    output:
        directory("results/transfer/meds"),
    log:
        "results/logs/transfer/meds.log",
    params:
        data=second.data_name,
        kind=second.source.kind,
        folder_key="transfer_data",
        source=lambda _: {"files": this_run.transfer_digests, **this_run.reading_of(second)},
        layout={"shards": len(SECOND_SHARDS), **CHOICE_OF_PATIENTS},


use rule cohort as transfer_cohort with:
    input:
        meds=rules.transfer_meds.output[0],
    output:
        admissions="results/transfer/cohort/admissions.parquet",
        stays="results/transfer/cohort/stays.parquet",
        patients="results/transfer/cohort/patients.parquet",
        codes="results/transfer/cohort/codes.parquet",
        attrition="results/transfer/cohort/attrition.csv",
    log:
        "results/logs/transfer/cohort.log",
    params:
        data=second.data_name,
        coding=second.site.coding.as_dict(),


SECOND_COHORT = {name: path for name, path in rules.transfer_cohort.output.items() if name != "attrition"}


use rule events as transfer_events with:
    input:
        **SECOND_COHORT,
        meds=rules.transfer_meds.output[0],
    output:
        events=r"results/transfer/cohort/events/{shard,\d+}.parquet",
        counts=r"results/transfer/cohort/events/{shard,\d+}.csv",
    log:
        "results/logs/transfer/events/{shard}.log",
    params:
        data=second.data_name,
        duplicates=second.site.coding.duplicates,


SECOND_EVENTS = expand(rules.transfer_events.output.events, shard=SECOND_SHARDS)


# The end of the first dataset says nothing of the second's.
SECOND_SAMPLING = settings.sampling | {"data_end": None}


use rule samples as transfer_samples with:
    input:
        **SECOND_COHORT,
        meds=rules.transfer_meds.output[0],
    output:
        samples="results/transfer/cohort/samples.parquet",
        counts="results/transfer/cohort/samples.csv",
    log:
        "results/logs/transfer/samples.log",
    params:
        data=second.data_name,
        coding=second.site.coding.as_dict(),
        sampling=SECOND_SAMPLING,
        label_files={},


SECOND_SAMPLES = rules.transfer_samples.output.samples


use rule labels as transfer_labels with:
    input:
        **SECOND_COHORT,
        samples=SECOND_SAMPLES,
        meds=rules.transfer_meds.output[0],
        events=SECOND_EVENTS,
    output:
        labels="results/transfer/cohort/labels.parquet",
        summary="results/transfer/cohort/outcomes.csv",
    log:
        "results/logs/transfer/labels.log",
    params:
        data=second.data_name,
        outcomes={name: outcome for name, outcome in OUTCOMES.items() if name not in plan.label_files},
        concepts=SECOND_CONCEPTS,
        label_files={},
        labelling=settings.labelling,


use rule audit_sample as transfer_audit_sample with:
    input:
        meds=rules.transfer_meds.output[0],
        samples=SECOND_SAMPLES,
    output:
        directory("results/transfer/audit"),
    log:
        "results/logs/transfer/audit.log",
    params:
        data=second.data_name,
        coding=second.site.coding.as_dict(),
        sampling=SECOND_SAMPLING,


SECOND_RUN = "results/transfer/arms/{arm}/seed-{seed}"
SECOND_LABELLED = {"samples": SECOND_SAMPLES, **dict(rules.transfer_labels.output.items())}
TRANSFERS = {"arm": plan.transfer_arms, "seed": settings.seeds}


rule transfer_overlap:
    """Refuse a second dataset that shares admissions with the first."""
    input:
        **SECOND_COHORT,
        events=SECOND_EVENTS,
        first_admissions=rules.cohort.output.admissions,
        first_codes=rules.cohort.output.codes,
        first_events=EVENTS,
    output:
        "results/transfer/compared.csv",
    log:
        "results/logs/transfer/overlap.log",
    priority: BEFORE_TRAINING
    resources:
        **STAGE,
    params:
        data=second.data_name,
        first_data=DATA,
    script:
        "../scripts/transfer_overlap.py"


rule transfer_timelines:
    """Tokenize the second dataset's samples with a frozen tokenizer, in its codes and units, and audit the result."""
    input:
        **SECOND_COHORT,
        samples=SECOND_SAMPLES,
        events=SECOND_EVENTS,
        compared=rules.transfer_overlap.output[0],
        tokenizer=rules.vocabulary.output[0],
        sample=ancient(rules.transfer_audit_sample.output[0]),
    output:
        timelines="results/transfer/tokens/{tokenization}/samples.arrow",
        summary="results/transfer/tokens/{tokenization}/coverage.json",
    log:
        "results/logs/transfer/timelines/{tokenization}.log",
    priority: BEFORE_TRAINING
    resources:
        **SCAN,
    params:
        data=second.data_name,
        concepts={"first": CONCEPTS, "second": SECOND_CONCEPTS},
        item_lists=lambda _: second.item_lists,
        coding=second.site.coding.as_dict(),
        window=WINDOW,
    script:
        "../scripts/transfer_timelines.py"


use rule hidden_states as transfer_states with:
    input:
        checkpoint=rules.train.output.checkpoint,
        timelines=lambda w: f"results/transfer/tokens/{plan.tokenization_of(w.arm)}/samples.arrow",
    output:
        f"{SECOND_RUN}/hidden.parquet",
    log:
        "results/logs/transfer/hidden_states/{arm}/seed-{seed}.log",
    params:
        data=second.data_name,


use rule probe as transfer_probe with:
    input:
        **SECOND_LABELLED,
        hidden=rules.transfer_states.output[0],
    output:
        predictions=f"{SECOND_RUN}/predictions.parquet",
        probes=f"{SECOND_RUN}/probes.csv",
        weights=f"{SECOND_RUN}/weights.parquet",
    log:
        "results/logs/transfer/probe/{arm}/seed-{seed}.log",
    params:
        data=second.data_name,
        tasks=lambda w: plan.transfer_tasks(w.arm),
        usage=None,


rule transfer_tables:
    """Tabulate token coverage at the second site, and the change in score with frozen and refitted probes."""
    input:
        **SECOND_LABELLED,
        first_samples=rules.samples.output.samples,
        first_results=expand(rules.probe.output, **TRANSFERS),
        second_results=expand([*rules.transfer_probe.output, *rules.transfer_states.output], **TRANSFERS),
        summaries=expand(
            rules.transfer_timelines.output.summary, tokenization=[*map(plan.tokenization_of, plan.transfer_arms)]
        ),
    output:
        scores="results/tables/transfer.csv",
        coverage="results/tables/transfer_coverage.csv",
    log:
        "results/logs/tables/transfer.log",
    resources:
        **STAGE,
    params:
        data=report_plan.entry("transfer").view.data_name,
        code_maps={arm: settings.arms[arm].code_map for arm in plan.transfer_arms},
        arms={
            arm: {
                "first_folders": expand(RUN, arm=arm, seed=settings.seeds),
                "second_folders": expand(SECOND_RUN, arm=arm, seed=settings.seeds),
                "tasks": plan.transfer_tasks(arm),
                "resampling": evaluation_params.resampling_in(settings.arms[arm].cohort),
            }
            for arm in plan.transfer_arms
        },
        min_cases=evaluation_params.min_cases,
    script:
        "../scripts/transfer_tables.py"
