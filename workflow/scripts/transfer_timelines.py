from collections import Counter
from pathlib import Path

from _job import job
from repbench.checks.audit import audit
from repbench.checks.audit_sample import AuditSample
from repbench.cohort.admissions import in_cohort
from repbench.config.concepts import Concept
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.io.frames import read_frame
from repbench.io.storage import write_json
from repbench.io.timelines import Timelines, write_timelines
from repbench.studies.transfer.coverage import coverage, events_by_code, patients_covered
from repbench.tokens.apply import Window, tokenize
from repbench.tokens.reconcile import CodeMatcher
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    first, second = (
        {name: Concept(**fields) for name, fields in params.concepts[site].items()} for site in ("first", "second")
    )
    matcher = CodeMatcher(Tokenizer.load(inputs.tokenizer), first, second, params.item_lists)
    tokenizer, window, codes = matcher.tokenizer, Window(**params.window), read_frame(inputs.codes, "codes")
    admissions = in_cohort(read_frame(inputs.admissions, "admissions"), tokenizer.spec.cohort)
    if admissions.filter(split="train").is_empty():
        raise RepbenchError(
            f"{params.data} has no ICU admission to fit probes on. Choose transfer_arms of the cohort all."
        )

    matches, event_counts, patient_counts = matcher.matches(codes), [], Counter()
    for source, target in zip(inputs.events, output.timelines, strict=True):
        events = read_frame(source, "events")
        table, _ = tokenize(tokenizer, matches.converted(events), admissions, matches.codes, window)
        write_timelines(table, tokenizer.vocabulary.layout, target, params.data)
        event_counts.append(events_by_code(events, admissions))
        patient_counts.update(patients_covered(matches, tokenizer.spec, events, admissions))

    sample = AuditSample.load(Path(inputs.sample))
    sample_matches = matcher.matches(sample.codes)
    sample = AuditSample(sample_matches.converted(sample.events), sample.admissions, sample_matches.codes)
    audit(tokenizer, Timelines.open(output.timelines), admissions, codes, sample, Coding(**params.coding), window)
    counts = coverage(matches, tokenizer.spec, event_counts) | patient_counts
    write_json({"counts": counts}, output.summary, "timeline_summary", params.data)
