from pathlib import Path

import polars as pl

from _job import job
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.config.settings import Probes
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.prediction import reasons_unlabelled
from repbench.evaluation.probes import probe_outcomes
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame, read_hidden, read_table, write_frame, write_table
from repbench.report.topics.differences import differences_table
from repbench.studies.notes_with_events.features import BOTH, EVENTS, FEATURES, NOTES, states_of_each

with job(snakemake), atomic_write(snakemake.output.predictions) as folder:
    inputs, params, evaluated = snakemake.input, snakemake.params, []
    notes, labels = read_hidden(inputs.notes), read_frame(inputs.labels, "labels")
    admissions = read_frame(inputs.admissions, "admissions").join(notes, on="admission_id", how="semi")
    resampler, unit = held_out_resampler(admissions, **params.resampling)
    why = reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY))
    predictions = {name: [] for name in FEATURES}
    for seed, path in zip(params.seeds, inputs.events, strict=True):
        results = {}
        for name, states in states_of_each(read_hidden(path), notes).items():
            probed = probe_outcomes(states, admissions, labels, params.tasks, Probes(**params.probes), why)
            results[name] = ArmResults(probed.predictions, probed.probes)
            predictions[name].append(probed.predictions)
            write_frame(probed.predictions, Path(folder, f"seed-{seed}", f"{name}.parquet"), "predictions", params.data)
        evaluated.append(
            evaluate_experiment("notes", seed, results, EVENTS, params.tasks, resampler, unit, len(params.seeds))
        )
    metrics, comparisons = map(pl.concat, zip(*evaluated, strict=True))
    scores = list(outcome_scores(predictions, params.tasks, resampler, unit, params.min_cases))
    # The notes alone have no seed, so they stay out of the pooled variance.
    compared = pair_comparisons([(NOTES, EVENTS), (BOTH, EVENTS)], scores, params.tasks, [EVENTS, BOTH], resampler)
    verdicts = verdicts_table("notes", compared, resampler.settings)
    write_table(verdicts, snakemake.output.verdicts, params.data)
    write_table(differences_table(metrics, with_adjusted_p(comparisons), verdicts), snakemake.output.table, params.data)
