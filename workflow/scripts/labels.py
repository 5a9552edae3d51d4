from pathlib import Path

from _job import job
from repbench.cohort.concepts import LABELLED_COLUMNS
from repbench.cohort.events import StoredShards
from repbench.cohort.label_files import read_label_files
from repbench.cohort.labels import Labeller, LabelSettings
from repbench.cohort.samples import moment_in_utc
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.io.frames import read_frame, write_frame, write_table

with job(snakemake):
    inputs, output, params, meds = snakemake.input, snakemake.output, snakemake.params, Path(snakemake.input.meds)
    stays, patients = read_frame(inputs.stays, "stays"), read_frame(inputs.patients, "patients")
    labeller = Labeller(
        read_frame(inputs.samples, "samples"),
        stays,
        StoredShards(inputs.events, LABELLED_COLUMNS),
        read_frame(inputs.codes, "codes"),
        {name: Outcome(**fields) for name, fields in params.outcomes.items()},
        {name: Concept(**fields) for name, fields in params.concepts.items()},
        LabelSettings(**params.labelling | {"data_end": moment_in_utc(params.labelling.get("data_end"), meds)}),
    )
    from_files = read_label_files(params.label_files, meds, stays, patients, params.encoding, Path(output[0]).parent)
    labelled = labeller.tables(from_files)
    write_frame(labelled.labels, output.labels, "labels", params.data)
    write_table(labelled.summary, output.summary, params.data)
