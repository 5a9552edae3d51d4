from _job import job
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.terms import AT_HOME, FROZEN, REFITTED
from repbench.io.frames import read_frame, read_hidden, write_table
from repbench.io.storage import read_json
from repbench.report.table_files import table_of
from repbench.studies.transfer.scores import frozen_predictions, transfer_rows

with job(snakemake):
    inputs, params, rows, covered = snakemake.input, snakemake.params, [], []
    first, second = (read_frame(path, "admissions") for path in (inputs.first_admissions, inputs.admissions))
    labels = read_frame(inputs.labels, "labels")
    for (arm, own), summary in zip(params.arms.items(), inputs.summaries, strict=True):
        key, frames = {"arm": arm, "code_map": own["code_map"]}, {AT_HOME: [], FROZEN: [], REFITTED: []}
        covered.append(key | read_json(summary, "timeline_summary")["counts"])
        for here, there in zip(own["here"], own["there"], strict=True):
            weights = read_frame(f"{here}/weights.parquet", "probe_weights")
            frames[FROZEN].append(frozen_predictions(weights, read_hidden(f"{there}/hidden.parquet"), second, labels))
            frames[AT_HOME].append(read_frame(f"{here}/predictions.parquet", "predictions"))
            frames[REFITTED].append(read_frame(f"{there}/predictions.parquet", "predictions"))
        scores = {}
        for name, predictions in frames.items():
            resampler, unit = held_out_resampler(first if name == AT_HOME else second, **own["resampling"])
            scores[name] = list(outcome_scores({name: predictions}, own["tasks"], resampler, unit, params.min_cases))
        for name in (FROZEN, REFITTED):
            rows += [key | row for row in transfer_rows(name, scores, own["tasks"], resampler)]
    write_table(table_of("transfer", rows), snakemake.output.scores, params.data)
    write_table(table_of("transfer_coverage", covered), snakemake.output.coverage, params.data)
