from _job import job
from repbench.checks.concept_table import concept_table
from repbench.cohort.concepts import LABELLED_COLUMNS, survey_concepts
from repbench.config.concepts import Concept
from repbench.io.frames import read_frame, write_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    codes = read_frame(inputs.codes, "codes")
    surveys = survey_concepts(
        (read_frame(path, "events", LABELLED_COLUMNS) for path in inputs.events),
        read_frame(inputs.admissions, "admissions"),
        codes,
        {name: Concept(**fields) for name, fields in params.concepts.items()},
    )
    table = concept_table(surveys, params.min_count, dict(codes.select("code", "description").rows()))
    write_table(table, snakemake.output[0], params.data)
