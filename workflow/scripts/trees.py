from functools import partial
from pathlib import Path

from _job import job
from repbench.checks.future import Rewritten
from repbench.cohort.admissions import in_cohort
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.features import Featurizer
from repbench.evaluation.baselines.trees import Trees
from repbench.evaluation.prediction import numbered, predict_outcomes, reasons_unlabelled
from repbench.io.frames import read_frame, read_table, write_frame, write_table
from repbench.tokens.apply import TOKENIZED_COLUMNS

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    featurizer = Featurizer(Tokenization(**params.reads), params.observation_hours)
    admissions = in_cohort(read_frame(inputs.admissions, "admissions"), featurizer.spec.cohort)
    ids, training = admissions["admission_id"], admissions.with_row_index("row").filter(split="train")
    codes, read = read_frame(inputs.codes, "codes"), partial(read_frame, kind="events", columns=TOKENIZED_COLUMNS)
    columns = featurizer.columns(map(read, inputs.events), codes, training, **params.limits)
    features = featurizer.features(map(read, inputs.events), codes, columns, ids)
    featurizer.audit(features, ids, columns, Rewritten.load(Path(inputs.sample)))
    predicted = predict_outcomes(
        numbered(ids, admissions),
        read_frame(inputs.labels, "labels"),
        params.tasks,
        Trees(features, training["row"].to_numpy(), params.tasks, int(snakemake.wildcards.seed)).fit,
        reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY)),
    )
    write_frame(predicted.predictions, snakemake.output.predictions, "predictions", params.data)
    write_table(predicted.probes, snakemake.output.probes, params.data)
