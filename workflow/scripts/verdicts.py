import polars as pl

from _job import job
from repbench.cohort.admissions import in_cohort
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.recommendation import best_on_tuning, recommended_table
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.io.frames import read_frame, read_table, write_table
from repbench.io.schemas import PROBES

with job(snakemake):
    inputs, params, experiment = snakemake.input, snakemake.params, snakemake.wildcards.experiment
    admissions, arms, tasks = read_frame(inputs.admissions, "admissions"), params.names["arms"], params.tasks
    cohort, candidates = in_cohort(admissions, params.resampling["cohort"]), params.names["candidates"]
    tuning = cohort.filter(split="tuning").select("admission_id", "subject_id")
    choice = best_on_tuning(
        {arm: pl.concat(read_table(f"{run}/probes.csv", PROBES) for run in params.runs[arm]) for arm in candidates},
        read_frame(inputs.labels, "labels").join(tuning, on="admission_id"),
        tasks,
    )

    predictions = {
        name: [read_frame(f"{run}/predictions.parquet", "predictions") for run in runs]
        for name, runs in params.runs.items()
    }
    resampler, unit = held_out_resampler(admissions, **params.resampling)
    scores = list(outcome_scores(predictions, tasks, resampler, unit, params.min_cases))
    reference, chosen = params.names["reference"], choice["candidate"] or params.names["stand_in"]
    pairs = {
        "verdicts": [(name, reference) for name in predictions if name != reference and reference in arms],
        "baselines": [(chosen, name) for name in predictions if name not in arms],
        "pairs": params.names["pairs"],
    }
    tables = {}
    for kind, own in pairs.items():
        # A lucky seed helps on both splits, so choosing on the tuning split doesn't free the choice of adjustment.
        chosen_among = choice.get("candidates", 1) if kind == "baselines" else 1
        comparisons = pair_comparisons(own, scores, tasks, arms, resampler)
        tables[kind] = verdicts_table(experiment, comparisons, resampler.settings, chosen_among)
    patients = cohort.filter(split="held_out")["subject_id"].n_unique()
    tables["recommended"] = recommended_table(experiment, choice, scores, tables, arms, resampler, patients)
    for kind, table in tables.items():
        write_table(table, snakemake.output[kind], params.data)
