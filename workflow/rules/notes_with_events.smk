EVENT_ARM = settings.notes_event_arm


rule early_notes:
    """Choose the notes that were written by each admission's prediction time, and audit the choice."""
    input:
        rules.notes_synthetic.output if notes_plan.source.kind == "synthetic" else [],
        meds=rules.meds.output[0],
        samples=rules.samples.output.samples,
        stays=rules.cohort.output.stays,
    output:
        notes="results/with_notes/notes.parquet",
        counts="results/tables/notes_with_events_counts.csv",
    log:
        "results/logs/with_notes/early.log",
    priority: BEFORE_TRAINING
    resources:
        **STAGE,
    params:
        data=DATA,
        kind=notes_plan.reader,
        encoding=notes_plan.source_reading.encoding,
        source=lambda _: this_run.notes_source,
        cohort=settings.arms[EVENT_ARM].cohort,
        death_codes=list(plan.site.coding.death),
        observation_hours=settings.observation_hours[0],
    script:
        "../scripts/early_notes.py"


rule note_states:
    """Turn each admission's early notes into a state, with a frozen BERT."""
    input:
        notes=rules.early_notes.output.notes,
        pretrained=expand(
            rules.notes_pretrained.output[0],
            pretrained=notes_plan.folder_name(settings.notes_bert),
            part=["tokenizer", "bert"],
        ),
    output:
        "results/with_notes/hidden.parquet",
    log:
        "results/logs/with_notes/states.log",
    threads: size.resources.threads
    resources:
        **ON_GPU,
    params:
        data=DATA,
    script:
        "../scripts/note_states.py"


rule notes_with_events:
    """Probe the events, the notes and the two together, on the same admissions."""
    input:
        **LABELLED,
        notes=rules.note_states.output[0],
        events=expand(rules.hidden_states.output[0], arm=EVENT_ARM, seed=settings.seeds),
    output:
        table="results/tables/notes_with_events.csv",
        verdicts="results/tables/notes_with_events_verdicts.csv",
        predictions=directory("results/with_notes/predictions"),
    log:
        "results/logs/with_notes/probe.log",
    threads: size.resources.threads
    resources:
        **STAGE,
    params:
        data=DATA,
        seeds=list(settings.seeds),
        tasks=plan.tasks_of_arm(EVENT_ARM),
        probes=settings.probes.penalties,
        resampling=evaluation_params.resampling_in(settings.arms[EVENT_ARM].cohort),
        min_cases=evaluation_params.min_cases,
    script:
        "../scripts/notes_with_events.py"
