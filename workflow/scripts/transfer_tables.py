from _job import job
from repbench.evaluation.tables import TRANSFER, TRANSFER_COVERAGE, build_table
from repbench.io.frames import read_frame, write_table
from repbench.io.storage import read_json
from repbench.studies.transfer.scores import score_transfer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    first, second = (read_frame(path, "samples") for path in (inputs.first_samples, inputs.samples))
    labels, scores, coverage = read_frame(inputs.labels, "labels"), [], []
    for (arm, arguments), summary in zip(params.arms.items(), inputs.summaries, strict=True):
        key = {"arm": arm, "code_map": params.code_maps[arm]}
        scores += [key | row for row in score_transfer(first, second, labels, params.min_cases, **arguments)]
        coverage.append(key | read_json(summary, "timeline_summary")["counts"])
    write_table(build_table(TRANSFER, scores), snakemake.output.scores, params.data)
    write_table(build_table(TRANSFER_COVERAGE, coverage), snakemake.output.coverage, params.data)
