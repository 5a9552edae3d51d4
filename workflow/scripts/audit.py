from pathlib import Path

from _job import job
from repbench.checks.audit import audit
from repbench.checks.audit_sample import AuditSample
from repbench.config.site import Coding
from repbench.io.frames import read_frame
from repbench.io.storage import write_json
from repbench.io.timelines import Timelines
from repbench.tokens.apply import Window
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    checked = audit(
        Tokenizer.load(inputs.tokenizer),
        Timelines.open([inputs.early]),
        [Timelines.open(inputs.timelines)],
        read_frame(inputs.samples, "samples"),
        read_frame(inputs.codes, "codes"),
        AuditSample.load(Path(inputs.sample)),
        Coding(**params.coding),
        Window(**params.window),
    )
    write_json(checked, snakemake.output[0], "audit", params.data)
