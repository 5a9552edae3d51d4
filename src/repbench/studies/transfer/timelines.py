"""Tokenize a second site's events with the first site's tokenizer, and audit the timelines."""

from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from repbench.checks.audit import audit
from repbench.checks.audit_sample import AuditSample
from repbench.cohort.admissions import in_cohort
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.io.timelines import Timelines, write_timelines
from repbench.studies.transfer.coverage import coverage, events_by_code, patients_covered
from repbench.tokens.apply import Window, tokenize
from repbench.tokens.reconcile import CodeMatcher


def write_transfer_timelines(
    reconciler: CodeMatcher,
    admissions: pl.DataFrame,
    codes: pl.DataFrame,
    shards: Iterable[pl.DataFrame],
    sample: AuditSample,
    coding: Coding,
    window: Window,
    paths: Sequence[str],
    data_name: str,
) -> dict[str, int]:
    """Write each shard's timelines to its path, and return the counts of the coverage table."""
    tokenizer, matches = reconciler.tokenizer, reconciler.matches(codes)
    admissions = in_cohort(admissions, tokenizer.spec.cohort)
    if admissions.filter(split="train").is_empty():
        raise RepbenchError(
            f"{data_name} has no ICU admission to fit probes on. Choose transfer_arms of the cohort all."
        )
    event_counts, patient_counts = [], Counter[str]()
    for events, path in zip(shards, paths, strict=True):
        table, _ = tokenize(tokenizer, matches.converted(events), admissions, matches.codes, window)
        write_timelines(table, tokenizer.vocabulary.layout, path, data_name)
        event_counts.append(events_by_code(events, admissions))
        patient_counts.update(patients_covered(matches, tokenizer.spec, events, admissions))

    sample_matches = reconciler.matches(sample.codes)
    sample = AuditSample(sample_matches.converted(sample.events), sample.admissions, sample_matches.codes)
    audit(tokenizer, Timelines.open(paths), admissions, codes, sample, coding, window)
    return coverage(matches, tokenizer.spec, event_counts) | patient_counts
