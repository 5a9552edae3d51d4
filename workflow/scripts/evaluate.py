from repbench.job import job
from repbench.cohort.admissions import in_cohort
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.schemas import PROBES
from repbench.frames import read_frame, read_table, write_table

with job(snakemake):
    inputs, params, wildcards = snakemake.input, snakemake.params, snakemake.wildcards
    arms = {
        arm: ArmResults(read_frame(predictions, "predictions"), read_table(probes, PROBES))
        for arm, predictions, probes in zip(params.arms, inputs.predictions, inputs.probes, strict=True)
    }
    unit = "subject_id" if params.resample == "patients" else "admission_id"
    held_out = in_cohort(read_frame(inputs.admissions, "admissions"), params.cohort).filter(split="held_out")
    resampler = Resampler(held_out[unit].to_numpy(), Statistics(**params.statistics))
    metrics, comparisons = evaluate_experiment(
        wildcards.experiment, int(wildcards.seed), arms, params.reference, params.tasks, resampler, unit
    )
    write_table(metrics, snakemake.output.metrics, params.data)
    write_table(comparisons, snakemake.output.comparisons, params.data)
