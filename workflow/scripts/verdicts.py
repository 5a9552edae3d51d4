import polars as pl

from repbench.job import job
from repbench.analysis.scores import outcome_scores
from repbench.analysis.verdicts import recommend, recommended_table, verdicts_table
from repbench.cohort.admissions import in_cohort
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.schemas import PROBES
from repbench.frames import read_frame, read_table, write_table

with job(snakemake):
    inputs, params, experiment = snakemake.input, snakemake.params, snakemake.wildcards.experiment
    admissions, arms, tasks = read_frame(inputs.admissions, "admissions"), params.names["arms"], params.tasks
    tuning = in_cohort(admissions, params.resampling["cohort"]).filter(split="tuning")
    choice = recommend(
        {arm: pl.concat(read_table(f"{run}/probes.csv", PROBES) for run in params.runs[arm]) for arm in arms},
        read_frame(inputs.labels, "labels").join(tuning, on="admission_id", how="semi"),
        tasks,
    )

    predictions = {
        name: [read_frame(f"{run}/predictions.parquet", "predictions") for run in runs]
        for name, runs in params.runs.items()
    }
    resampler, unit = held_out_resampler(admissions, **params.resampling)
    scores = list(outcome_scores(predictions, tasks, resampler, unit, params.thin_below))
    reference, chosen = params.names["reference"], choice["arm"] or params.names["stand_in"]
    pairs = {
        "verdicts": [(name, reference) for name in predictions if name != reference and reference in arms],
        "baselines": [(chosen, name) for name in predictions if name not in arms],
        "pairs": params.names["pairs"],
    }
    tables = {kind: verdicts_table(experiment, own, scores, tasks, resampler) for kind, own in pairs.items()}
    tables["recommended"] = recommended_table(experiment, choice, scores, tables["verdicts"], resampler)
    for kind, table in tables.items():
        write_table(table, snakemake.output[kind], params.data)
