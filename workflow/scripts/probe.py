from _job import job
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.config.settings import Probes
from repbench.evaluation.prediction import reasons_unlabelled
from repbench.evaluation.probes import probe_outcomes
from repbench.io.frames import read_frame, read_hidden, read_table, write_frame, write_table
from repbench.io.storage import write_json

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    probed = probe_outcomes(
        read_hidden(inputs.hidden),
        read_frame(inputs.samples, "samples"),
        read_frame(inputs.labels, "labels"),
        params.tasks,
        Probes(**params.probes),
        reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY)),
    )
    write_frame(probed.predictions, snakemake.output.predictions, "predictions", params.data)
    write_table(probed.probes, snakemake.output.probes, params.data)
    write_frame(probed.weights, snakemake.output.weights, "probe_weights", params.data)
    if params.usage:
        write_json(params.usage, snakemake.output.usage, "export", params.data)
