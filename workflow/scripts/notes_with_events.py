from _job import job
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.config.settings import Probes
from repbench.evaluation.experiment import ArmResults
from repbench.evaluation.prediction import reasons_unlabelled
from repbench.evaluation.probes import probe_outcomes
from repbench.evaluation.tables import differences_table
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame, read_hidden, read_table, write_frame, write_table
from repbench.studies.notes_with_events.comparison import compare_feature_sets
from repbench.studies.notes_with_events.features import feature_sets

with job(snakemake), atomic_write(snakemake.output.predictions) as folder:
    inputs, params = snakemake.input, snakemake.params
    notes, labels = read_hidden(inputs.notes), read_frame(inputs.labels, "labels")
    samples = read_frame(inputs.samples, "samples").drop_nulls("hours").join(notes, on="admission_id", how="semi")
    reasons = reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY))
    results = {seed: {} for seed in params.seeds}
    for seed, path in zip(params.seeds, inputs.events, strict=True):
        events = read_hidden(path).join(samples, on="sample_id", how="semi")
        for name, states in feature_sets(events, notes).items():
            probed = probe_outcomes(states, samples, labels, params.tasks, Probes(**params.probes), reasons)
            results[seed][name] = ArmResults(probed.predictions, probed.probes)
            write_frame(probed.predictions, folder / f"seed-{seed}/{name}.parquet", "predictions", params.data)
    metrics, tests, verdicts = compare_feature_sets(results, samples, params.tasks, params.resampling, params.min_cases)
    write_table(verdicts, snakemake.output.verdicts, params.data)
    write_table(differences_table(metrics, tests, verdicts), snakemake.output.table, params.data)
