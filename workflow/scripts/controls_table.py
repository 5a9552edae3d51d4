from _job import job
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.io.frames import read_frame, write_table
from repbench.report.topics.controls import controls_table

with job(snakemake):
    inputs, params, (mapped, *controls) = snakemake.input, snakemake.params, snakemake.params.compared
    paths = iter(inputs.predictions)
    predictions = {arm: [read_frame(next(paths), "predictions") for _ in params.seeds] for arm in params.arms}
    resampler, unit = held_out_resampler(read_frame(inputs.admissions, "admissions"), **params.resampling)
    scores = list(outcome_scores(predictions, params.tasks, resampler, unit, params.min_cases))
    pairs = [(mapped, control) for control in controls]
    comparisons = pair_comparisons(pairs, scores, params.tasks, params.arms, resampler)
    verdicts = verdicts_table(snakemake.wildcards.experiment, comparisons, resampler.settings)
    write_table(controls_table(verdicts, *controls), snakemake.output[0], params.data)
