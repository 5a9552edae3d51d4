from collections import Counter
from dataclasses import replace
from pathlib import Path

from _job import job
from repbench.checks.audit import audit
from repbench.checks.audit_sample import AuditSample
from repbench.cohort.sample_events import SampleEvents
from repbench.config.concepts import Concept
from repbench.config.site import Coding
from repbench.io.storage import write_json
from repbench.io.timelines import Timelines, write_timelines
from repbench.studies.transfer.coverage import coverage, events_by_code, patients_covered
from repbench.tokens.apply import Window, tokenize_samples
from repbench.tokens.reconcile import CodeMatcher
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    first, second = (
        {name: Concept(**fields) for name, fields in params.concepts[site].items()} for site in ("first", "second")
    )
    matcher = CodeMatcher(Tokenizer.load(inputs.tokenizer), first, second, params.item_lists)
    tokenizer, window = matcher.tokenizer, Window(**params.window)
    events = SampleEvents.open(inputs.samples, inputs.events, inputs.codes, tokenizer.spec.cohort)
    matches, admissions = matcher.matches(events.codes), events.samples.unique("admission_id")
    blocks = tokenize_samples(
        tokenizer, replace(events, shards=map(matches.converted, events.shards)), window, matches.codes
    )
    write_timelines(blocks, tokenizer.vocabulary.layout, output.timelines, params.data)

    rewritten, early = AuditSample.load(Path(inputs.sample)), Timelines.open([output.timelines])
    renamed, coding = matcher.matches(rewritten.codes), Coding(**params.coding)
    rewritten = replace(rewritten, events=renamed.converted(rewritten.events))
    audit(tokenizer, early, [], events.samples, events.codes, rewritten, coding, window, renamed.codes)

    event_counts, patient_counts = [], Counter()
    for shard in events.shards:
        event_counts.append(events_by_code(shard, admissions))
        patient_counts.update(patients_covered(matches, tokenizer.spec, shard, admissions))
    counts = coverage(matches, tokenizer.spec, event_counts) | patient_counts
    write_json({"counts": counts}, output.summary, "timeline_summary", params.data)
