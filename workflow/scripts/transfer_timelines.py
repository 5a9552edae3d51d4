from collections import Counter
from pathlib import Path

from _job import job
from repbench.checks.audit import audit
from repbench.checks.future import Rewritten
from repbench.cohort.admissions import in_cohort
from repbench.config.concepts import Concept
from repbench.config.site import Coding
from repbench.errors import RepbenchError
from repbench.io.frames import read_frame
from repbench.io.storage import write_json
from repbench.io.timelines import Timelines, write_timelines
from repbench.studies.transfer.coverage import coverage, events_by_code, patients_covered
from repbench.tokens.apply import Window, tokenize
from repbench.tokens.reconcile import Reconciler
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    concepts = (
        {name: Concept(**plain) for name, plain in params.concepts[site].items()} for site in ("first", "second")
    )
    reconciler, window = (
        Reconciler(Tokenizer.load(inputs.tokenizer), *concepts, params.item_lists),
        Window(**params.window),
    )
    tokenizer, matches = reconciler.tokenizer, reconciler.matches(read_frame(inputs.codes, "codes"))
    admissions, counted = in_cohort(read_frame(inputs.admissions, "admissions"), tokenizer.spec.cohort), []
    if admissions.filter(split="train").is_empty():
        raise RepbenchError(
            f"{params.data} has no ICU admission to fit probes on. Choose transfer_arms of the cohort all."
        )
    patients = Counter()
    for source, target in zip(inputs.events, output.timelines, strict=True):
        events = read_frame(source, "events")
        table, _ = tokenize(tokenizer, matches.converted(events), admissions, matches.codes, window)
        write_timelines(table, tokenizer.vocabulary.layout, target, params.data)
        counted.append(events_by_code(events, admissions))
        patients.update(patients_covered(matches, tokenizer.spec, events, admissions))

    sample = Rewritten.load(Path(inputs.sample))
    again = reconciler.matches(sample.codes)
    sample = Rewritten(again.converted(sample.events), sample.admissions, again.codes)
    audit(
        tokenizer,
        Timelines.open(output.timelines),
        admissions,
        read_frame(inputs.codes, "codes"),
        sample,
        Coding(**params.coding),
        window,
    )
    counts = coverage(matches, tokenizer.spec, counted) | patients
    write_json({"counts": counts}, output.summary, "timeline_summary", params.data)
