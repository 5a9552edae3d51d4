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
from repbench.config.settings import Probes
from repbench.evaluation.baselines.base import Tokenizing
from repbench.evaluation.prediction import reasons_unlabelled
from repbench.evaluation.probes import probe_outcomes
from repbench.evaluation.screen import CodeSummaries, screen_scores
from repbench.io.frames import read_frame, read_table, write_table
from repbench.tokens.apply import Window
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.fit import fit_tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    screen, counts = params.screen, TrainingCounts.load(Path(inputs.counts))
    spec, ranged = Tokenization(**screen["spec"]), [Concept(**concept) for concept in screen["ranged_concepts"]]
    fit = partial(fit_tokenizer, counts, ranged=ranged, **screen["options"])
    tokenizing = Tokenizing(fit, Window(**params.window))
    summaries = CodeSummaries(spec, **params.settings, tokenizing=tokenizing, within_bins=screen["within_bins"])

    events = SampleEvents.open(inputs.samples, inputs.events, inputs.codes, spec.cohort)
    features, ids = summaries.fit_transform(events), events.samples["sample_id"]
    audit_baseline("screen", summaries, features, ids, AuditSample.load(Path(inputs.sample)))

    probed = probe_outcomes(
        pl.DataFrame({"sample_id": ids, "state": features}),
        events.samples,
        read_frame(inputs.labels, "labels"),
        params.tasks,
        Probes(**params.probes),
        reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY)),
    )
    write_table(screen_scores(probed.predictions, probed.probes, params.tasks), snakemake.output[0], params.data)
