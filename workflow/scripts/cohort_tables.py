from _job import job
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.settings import Protocol
from repbench.io.frames import read_frame, read_table, write_table
from repbench.report.topics.cohorts import events_by_family, outcome_tables, splits_table
from repbench.report.topics.definitions import definitions_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    admissions, labels = read_frame(inputs.admissions, "admissions"), read_frame(inputs.labels, "labels")
    used = {name for names in params.outcomes_by_cohort.values() for name in names}
    outcomes = {name: Outcome(**plain) for name, plain in params.outcomes.items() if name in used}
    concepts = {name: Concept(**plain) for name, plain in params.concepts.items()}
    tasks, protocol = {name: outcome.task for name, outcome in outcomes.items()}, Protocol(**params.protocol)
    shards = (read_frame(path, "events") for path in inputs.events)
    tables = {
        "outcome_definitions": definitions_table(outcomes, concepts, params.observation_hours, protocol),
        "cohort_splits": splits_table(admissions, read_table(inputs.attrition), params.outcomes_by_cohort),
        "cohort_events": events_by_family(shards, read_frame(inputs.codes, "codes"), admissions),
    }
    counts, summaries = outcome_tables(admissions, labels, params.outcomes_by_cohort, tasks)
    for name, table in (tables | {"outcome_counts": counts, "outcome_summaries": summaries}).items():
        write_table(table, snakemake.output[name], params.data)
