from pathlib import Path

from _job import job
from repbench.checks.audit_sample import AuditSample
from repbench.config.concepts import Concept
from repbench.config.site import Coding
from repbench.io.frames import read_frame
from repbench.io.storage import write_json
from repbench.studies.transfer.timelines import write_transfer_timelines
from repbench.tokens.apply import Window
from repbench.tokens.reconcile import CodeMatcher
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    first, second = (
        {name: Concept(**fields) for name, fields in params.concepts[site].items()} for site in ("first", "second")
    )
    counts = write_transfer_timelines(
        CodeMatcher(Tokenizer.load(inputs.tokenizer), first, second, params.item_lists),
        read_frame(inputs.admissions, "admissions"),
        read_frame(inputs.codes, "codes"),
        (read_frame(path, "events") for path in inputs.events),
        AuditSample.load(Path(inputs.sample)),
        Coding(**params.coding),
        Window(**params.window),
        output.timelines,
        params.data,
    )
    write_json({"counts": counts}, output.summary, "timeline_summary", params.data)
