from _job import job
from repbench.cohort.admissions import in_cohort
from repbench.config.settings import Probes
from repbench.evaluation.held_out import held_out_scores
from repbench.io.frames import read_frame, read_hidden, write_table
from repbench.studies.probing import Prober, Setting, probing_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    samples = in_cohort(read_frame(inputs.samples, "samples"), params.resampling["cohort"])
    prober = Prober(samples, read_frame(inputs.labels, "labels"), params.tasks, Probes(**params.probes))
    predictions = {Setting(params.pooling): [read_frame(path, "predictions") for path in inputs.predictions]}
    for pooling, paths in params.pooled.items():
        predictions[Setting(pooling)] = [prober.with_all_labels(read_hidden(path)) for path in paths]
    few = prober.with_few_labels(map(read_hidden, inputs.hidden), params.shots, params.resampling["statistics"]["seed"])
    predictions |= {Setting(params.pooling, shots): frames for shots, frames in few.items()}

    by_name = {str(setting): frames for setting, frames in predictions.items()}
    scores, resampler = held_out_scores(by_name, samples, params.tasks, params.resampling, params.min_cases)
    table = probing_table(snakemake.wildcards.arm, list(predictions), scores, resampler)
    write_table(table, snakemake.output[0], params.data)
