from _job import job
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.held_out import held_out_resampler
from repbench.io.frames import read_frame, read_table, write_table
from repbench.io.schemas import PROBES

with job(snakemake):
    inputs, params, wildcards = snakemake.input, snakemake.params, snakemake.wildcards
    arms = {
        arm: ArmResults(read_frame(predictions, "predictions"), read_table(probes, PROBES))
        for arm, predictions, probes in zip(params.arms, inputs.predictions, inputs.probes, strict=True)
    }
    resampler, unit = held_out_resampler(read_frame(inputs.samples, "samples"), **params.resampling)
    metrics, comparisons = evaluate_experiment(
        wildcards.experiment, int(wildcards.seed), arms, params.reference, params.tasks, resampler, unit, params.seeds
    )
    write_table(metrics, snakemake.output.metrics, params.data)
    write_table(comparisons, snakemake.output.comparisons, params.data)
