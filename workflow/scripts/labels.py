from repbench.cohort.labels import label_cohort
from repbench.config.outcomes import Outcome
from repbench.config.site import Concept
from repbench.frames import read_frame, write_frame, write_table
from repbench.job import job

with job(snakemake.log[0]):
    inputs, params = snakemake.input, snakemake.params
    labelled = label_cohort(
        read_frame(inputs.admissions, "admissions"),
        (read_frame(path, "events") for path in inputs.events),
        read_frame(inputs.codes, "codes"),
        {name: Outcome(**plain) for name, plain in params.outcomes.items()},
        {name: Concept(**plain) for name, plain in params.concepts.items()},
        params.observation_hours,
        onsets_by_storetime=params.onset_time == "stored",
    )
    write_frame(labelled.labels, snakemake.output.labels, "labels", params.data)
    write_table(labelled.summary, snakemake.output.summary, params.data)
