from itertools import product

from _job import job
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.scores import outcome_scores
from repbench.io.frames import read_frame, write_table
from repbench.io.storage import read_json
from repbench.report.table_files import read_tables
from repbench.report.topics.axes import axis_means
from repbench.report.topics.curves import calibration_table, compute_table
from repbench.report.topics.differences import differences_table
from repbench.report.view import View

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    view, tables = View(**params.view), read_tables([*inputs.metrics, *inputs.comparisons])
    adjusted = with_adjusted_p(tables["comparisons"], params.adjusted_apart)
    (verdicts,) = read_tables([inputs.verdicts]).values()
    write_table(differences_table(tables["metrics"], adjusted, verdicts), output.differences, params.data)

    runs = zip(product(view.arms, params.seeds), inputs.predictions, strict=True)
    predictions = {run: read_frame(path, "predictions") for run, path in runs}
    write_table(calibration_table(predictions, params.tasks, view.min_count), output.calibration, params.data)

    resampler, unit = held_out_resampler(read_frame(inputs.admissions, "admissions"), **params.resampling)
    by_arm = {arm: [predictions[arm, seed] for seed in params.seeds] for arm in view.arms}
    scores = list(outcome_scores(by_arm, params.tasks, resampler, unit, view.min_cases))
    means = axis_means(scores, view.arms, view.reference, resampler, params.include_few_cases, params.tasks.values())
    write_table(means, output.axes, params.data)
    write_table(
        compute_table(means, [read_json(path, "training") for path in inputs.trainings]), output.compute, params.data
    )
