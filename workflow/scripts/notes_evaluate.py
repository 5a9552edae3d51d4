from pathlib import Path

import polars as pl

from _job import job
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults
from repbench.evaluation.note_scores import score_task
from repbench.io.frames import read_frame, read_table, write_table
from repbench.io.schemas import PROBES
from repbench.notes.examples import LABELS
from repbench.notes.predictions import read_thresholds

with job(snakemake):
    inputs, params, wildcards = snakemake.input, snakemake.params, snakemake.wildcards
    arms = {
        arm: ArmResults(read_frame(predictions, "predictions"), read_table(outcomes, PROBES))
        for arm, predictions, outcomes in zip(params.arms, inputs.predictions, inputs.outcomes, strict=True)
    }
    labels, statistics = read_frame(Path(inputs.task, LABELS), "note_labels"), Statistics(**params.statistics)
    thresholds = {arm: read_thresholds(path, params.tuned) for arm, path in zip(arms, inputs.thresholds, strict=True)}
    experiment, seed = wildcards.notes_experiment, int(wildcards.seed)
    others = [read_frame(Path(folder, LABELS), "note_labels")["outcome"].n_unique() for folder in inputs.other_tasks]
    tables = score_task(
        experiment, seed, arms, thresholds, params.reference, labels, statistics, params.min_cases, params.seeds, others
    )
    for table, path in zip(tables, (snakemake.output.metrics, snakemake.output.comparisons), strict=True):
        write_table(table.with_columns(task=pl.lit(wildcards.task)), path, params.data)
