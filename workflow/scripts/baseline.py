from functools import partial
from pathlib import Path

import polars as pl

from _job import job
from repbench.checks.audit_sample import AuditSample
from repbench.checks.baseline_audit import audit_baseline
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.cohort.sample_events import SampleEvents
from repbench.config.arms import Tokenization
from repbench.config.concepts import Concept
from repbench.evaluation.baselines.base import Tokenizing
from repbench.evaluation.prediction import feature_rows, predict_outcomes, reasons_unlabelled
from repbench.io.frames import read_frame, read_table, write_frame, write_table
from repbench.io.schemas import SAMPLE_KEYS
from repbench.pipeline.fingerprints import import_unchanged
from repbench.tokens.apply import Window
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.fit import fit_tokenizer

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    name, kind, import_path, fingerprint = params.baseline
    if kind == "features":
        counts = TrainingCounts.load(Path(inputs.counts))
        ranged = [Concept(**concept) for concept in params.tokenizer["ranged_concepts"]]
        fit = partial(fit_tokenizer, counts, ranged=ranged, **params.tokenizer["options"])
        reference, tokenizing = Tokenization(**params.tokenizer["spec"]), Tokenizing(fit, Window(**params.window))
    else:
        reference, tokenizing = Tokenization(**params.reads), None

    baseline = import_unchanged(import_path, fingerprint)(reference, **params.settings, tokenizing=tokenizing)
    events = SampleEvents.open(inputs.samples, inputs.events, inputs.codes, reference.cohort)
    features, ids = baseline.fit_transform(events), events.samples["sample_id"]
    audit_baseline(name, baseline, features, ids, AuditSample.load(Path(inputs.sample)))

    if kind == "features":
        states = events.samples.select(*SAMPLE_KEYS, state=pl.Series(features.astype("float32", copy=False)))
        write_frame(states, output[0], "hidden", params.data)
    else:
        rows, seed = feature_rows(ids, events.samples), int(snakemake.wildcards.seed)
        fitter = baseline.fitter(features, rows.filter(split="train")["row"].to_numpy(), params.tasks, seed)
        reasons = reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY))
        predicted = predict_outcomes(rows, read_frame(inputs.labels, "labels"), params.tasks, fitter, reasons)
        write_frame(predicted.predictions, output.predictions, "predictions", params.data)
        write_table(predicted.probes, output.probes, params.data)
