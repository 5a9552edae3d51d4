from pathlib import Path

import torch

from _job import job
from repbench.io.frames import read_frame, write_table
from repbench.io.timelines import Timelines
from repbench.model.checkpoint import load_checkpoint
from repbench.model.value_norms import norms_at_values
from repbench.report.topics.cohorts import patients_of
from repbench.report.topics.value_norms import norms_table

with job(snakemake):
    params = snakemake.params
    torch.set_num_threads(snakemake.threads)
    admissions, arms = read_frame(snakemake.input.admissions, "admissions"), {}
    for (arm, paths), checkpoint in zip(params.timelines.items(), snakemake.input.checkpoints, strict=True):
        scores, norms, admission_ids = norms_at_values(load_checkpoint(Path(checkpoint)), Timelines.open(paths))
        arms[arm] = scores, norms, patients_of(admission_ids, admissions)
    write_table(norms_table(arms, params.min_count), snakemake.output[0], params.data)
