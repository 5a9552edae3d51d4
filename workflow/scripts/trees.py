from functools import partial
from pathlib import Path

from repbench.job import job
from repbench.baselines.summaries import Summariser
from repbench.baselines.trees import fit_trees
from repbench.checks.future import Rewritten
from repbench.cohort.admissions import in_cohort
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.config.arms import Tokenization
from repbench.evaluation.prediction import numbered, predict_outcomes, reasons_unlabelled
from repbench.frames import read_frame, read_table, write_frame, write_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    summariser = Summariser(Tokenization(**params.reads), params.observation_hours)
    admissions = in_cohort(read_frame(inputs.admissions, "admissions"), summariser.spec.cohort)
    ids, training = admissions["admission_id"], admissions.filter(split="train")["admission_id"]
    codes, read = read_frame(inputs.codes, "codes"), partial(read_frame, kind="events")
    columns = summariser.columns(map(read, inputs.events), codes, training, params.limits["features"])
    features = summariser.features(map(read, inputs.events), codes, columns, ids)
    summariser.audit(features, ids, columns, Rewritten.load(Path(inputs.sample)))
    predicted = predict_outcomes(
        numbered(ids, admissions),
        read_frame(inputs.labels, "labels"),
        params.tasks,
        partial(fit_trees, features, params.tasks, int(snakemake.wildcards.seed)),
        reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY)),
    )
    write_frame(predicted.predictions, snakemake.output.predictions, "predictions", params.data)
    write_table(predicted.probes, snakemake.output.probes, params.data)
