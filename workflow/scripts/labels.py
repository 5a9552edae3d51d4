from pathlib import Path

from _job import job
from repbench.cohort.concepts import LABELLED_COLUMNS
from repbench.cohort.label_files import match_labels
from repbench.cohort.labels import LabelSettings, label_cohort
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.io.frames import read_frame, write_frame, write_table
from repbench.sources.clock import Clock
from repbench.sources.label_files import read_labels
from repbench.sources.layout import read_description

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    admissions, stays = read_frame(inputs.admissions, "admissions"), read_frame(inputs.stays, "stays")
    outcomes = {name: Outcome(**fields) for name, fields in params.outcomes.items()}
    labelling, from_files = LabelSettings(**params.labelling), {}
    clock, scratch = Clock.from_description(read_description(Path(inputs.meds))), Path(snakemake.output.labels).parent
    for name, files in params.label_files.items():
        given = read_labels(list(map(Path, files)), outcomes[name].label_column, scratch, clock, params.encoding)
        from_files[name] = match_labels(given, stays, admissions, labelling.observation_hours, outcomes[name].file)
    labelled = label_cohort(
        admissions,
        lambda: (read_frame(path, "events", LABELLED_COLUMNS) for path in inputs.events),
        read_frame(inputs.codes, "codes"),
        outcomes,
        {name: Concept(**fields) for name, fields in params.concepts.items()},
        labelling,
        from_files,
    )
    write_frame(labelled.labels, snakemake.output.labels, "labels", params.data)
    write_table(labelled.summary, snakemake.output.summary, params.data)
