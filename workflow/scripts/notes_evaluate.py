from pathlib import Path

import polars as pl

from repbench.job import job
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults
from repbench.evaluation.schemas import PROBES
from repbench.frames import read_frame, read_table, write_table
from repbench.notes.examples import LABELS
from repbench.notes.scoring import score_task

with job(snakemake):
    inputs, params, wildcards = snakemake.input, snakemake.params, snakemake.wildcards
    arms = {
        arm: ArmResults(read_frame(predictions, "predictions"), read_table(outcomes, PROBES))
        for arm, predictions, outcomes in zip(params.arms, inputs.predictions, inputs.outcomes, strict=True)
    }
    labels, statistics = read_frame(Path(inputs.task, LABELS), "note_labels"), Statistics(**params.statistics)
    tables = score_task(wildcards.notes_experiment, int(wildcards.seed), arms, params.reference, labels, statistics)
    for table, path in zip(tables, (snakemake.output.metrics, snakemake.output.comparisons), strict=True):
        write_table(table.with_columns(task=pl.lit(wildcards.task)), path, params.data)
