from itertools import product

from _job import job
from repbench.cohort.admissions import in_cohort
from repbench.config.settings import Probes
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.probes import probe_outcomes
from repbench.evaluation.scores import outcome_scores
from repbench.io.frames import read_frame, read_hidden, write_table
from repbench.studies.probing import DRAWS, few_labels, probing_table

with job(snakemake):
    inputs, params, (main, *others) = snakemake.input, snakemake.params, snakemake.params.tried["poolings"]
    admissions = in_cohort(read_frame(inputs.admissions, "admissions"), params.resampling["cohort"])
    labels, tasks, penalties = read_frame(inputs.labels, "labels"), params.tasks, Probes(**params.probes)
    resampler, unit = held_out_resampler(admissions, **params.resampling)

    predictions = {(main, None): [read_frame(path, "predictions") for path in inputs.predictions]}
    for (pooling, _), path in zip(product(others, inputs.hidden), inputs.pooled, strict=True):
        probed = probe_outcomes(read_hidden(path), admissions, labels, tasks, penalties)
        predictions.setdefault((pooling, None), []).append(probed.predictions)
    for path in inputs.hidden if params.tried["shots"] else ():
        hidden = read_hidden(path)
        for shots, draw in product(params.tried["shots"], range(DRAWS)):
            few = few_labels(labels, admissions, tasks, shots, [resampler.settings.seed, draw])
            probed = probe_outcomes(hidden, admissions, few, tasks, penalties)
            predictions.setdefault((main, shots), []).append(probed.predictions)

    named = {str(setting): frames for setting, frames in predictions.items()}
    scores = list(outcome_scores(named, tasks, resampler, unit, params.min_cases))
    write_table(
        probing_table(snakemake.wildcards.arm, list(predictions), scores, resampler), snakemake.output[0], params.data
    )
