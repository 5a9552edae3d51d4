import numpy as np

from _job import job
from repbench.io.frames import read_frame, write_table
from repbench.io.timelines import stored_shards
from repbench.report.topics.cohorts import patients_of
from repbench.report.topics.lengths import length_tables, untruncated_lengths

with job(snakemake):
    params, window = snakemake.params, snakemake.params.window
    clipped_at = window["context"] if window["keep_first_tokens"] else None
    admissions, lengths, patients = read_frame(snakemake.input.admissions, "admissions"), {}, {}
    for arm, paths in zip(params.arms, (snakemake.input.first, snakemake.input.second), strict=True):
        lengths[arm] = untruncated_lengths(stored_shards(paths), window["observation_hours"], clipped_at)
        patients[arm] = patients_of(np.concatenate([own["admission_id"] for own in stored_shards(paths)]), admissions)
    levels = dict(zip(params.arms, params.levels, strict=True))
    tables = length_tables(lengths, patients, levels, window["context"], params.min_count)
    for table, path in zip(tables, snakemake.output, strict=True):
        write_table(table, path, params.data)
