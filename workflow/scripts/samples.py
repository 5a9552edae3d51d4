from pathlib import Path

from _job import job
from repbench.cohort.descriptions import Descriptions
from repbench.cohort.label_files import read_label_files
from repbench.cohort.samples import Sampling, build_samples, check_training_samples, count_samples
from repbench.config.site import Coding
from repbench.io.frames import read_frame, write_frame, write_table

with job(snakemake):
    inputs, output, params, meds = snakemake.input, snakemake.output, snakemake.params, Path(snakemake.input.meds)
    stays, patients = read_frame(inputs.stays, "stays"), read_frame(inputs.patients, "patients")
    from_files = read_label_files(params.label_files, meds, stays, patients, params.encoding, Path(output[0]).parent)
    descriptions, sampling = Descriptions.read(meds, Coding(**params.coding)), Sampling.of(meds, **params.sampling)
    samples = build_samples(stays, patients, descriptions, sampling, [rows for rows, _ in from_files.values()])
    check_training_samples(samples, params.data)
    write_frame(samples, output.samples, "samples", params.data)
    write_table(count_samples(samples), output.counts, params.data)
