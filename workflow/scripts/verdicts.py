import polars as pl

from _job import job
from repbench.cohort.admissions import in_cohort
from repbench.evaluation.held_out import held_out_scores, read_prediction_folders
from repbench.evaluation.recommendation import Design, best_on_tuning, judge_experiment
from repbench.io.frames import read_frame, read_table, write_table
from repbench.io.schemas import PROBES

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    design, tasks, folders = Design(**params.design), params.tasks, params.folders
    samples = in_cohort(read_frame(inputs.samples, "samples"), params.resampling["cohort"])
    tuning = samples.filter(split="tuning").select("sample_id")
    probes = {
        arm: pl.concat(read_table(f"{run}/probes.csv", PROBES) for run in folders[arm]) for arm in design.candidates
    }
    choice = best_on_tuning(probes, read_frame(inputs.labels, "labels").join(tuning, on="sample_id"), tasks)
    scores, resampler = held_out_scores(
        read_prediction_folders(folders), samples, tasks, params.resampling, params.min_cases
    )
    patients = samples.filter(split="held_out")["subject_id"].n_unique()
    for name, table in judge_experiment(design, choice, scores, tasks, resampler, patients).items():
        write_table(table, snakemake.output[name], params.data)
