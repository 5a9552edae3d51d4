second = this_run.second
SECOND_SHARDS = range(second.source.shard_count(0))
SECOND_CONCEPTS = {name: concept.plain() for name, concept in second.site.concepts.items()}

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
        source=lambda _: {"files": this_run.second_digests, **this_run.reading_of(second)},
        layout={"shards": len(SECOND_SHARDS), "split_seed": settings.split_seed},


use rule cohort as transfer_cohort with:
    input:
        meds=rules.transfer_meds.output[0],
    output:
        admissions="results/transfer/cohort/admissions.parquet",
        stays="results/transfer/cohort/stays.parquet",
        codes="results/transfer/cohort/codes.parquet",
        attrition="results/transfer/cohort/attrition.csv",
    log:
        "results/logs/transfer/cohort.log",
    params:
        data=second.data_name,
        coding=second.site.coding.plain(),


SECOND_COHORT = {name: path for name, path in rules.transfer_cohort.output.items() if name != "attrition"}


use rule events as transfer_events with:
    input:
        **SECOND_COHORT,
        meds=rules.transfer_meds.output[0],
    output:
        events=r"results/transfer/cohort/events/{shard,\d+}.parquet",
        fates=r"results/transfer/cohort/events/{shard,\d+}.csv",
    log:
        "results/logs/transfer/events/{shard}.log",
    params:
        data=second.data_name,
        duplicates=second.site.coding.duplicates,


SECOND_EVENTS = expand(rules.transfer_events.output.events, shard=SECOND_SHARDS)


use rule labels as transfer_labels with:
    input:
        **SECOND_COHORT,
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


use rule audit_sample as transfer_audit_sample with:
    input:
        meds=rules.transfer_meds.output[0],
        admissions=SECOND_COHORT["admissions"],
    output:
        directory("results/transfer/audit"),
    log:
        "results/logs/transfer/audit.log",
    params:
        data=second.data_name,
        coding=second.site.coding.plain(),
