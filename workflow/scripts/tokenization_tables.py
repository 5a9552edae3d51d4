from pathlib import Path

import polars as pl

from _job import job
from repbench.checks.tokenizations import threshold_survival, tokenization_summary
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.io.frames import write_table
from repbench.io.storage import read_json
from repbench.io.timelines import Timelines
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    outcomes = {name: Outcome(**fields) for name, fields in params.outcomes.items()}
    concepts = {name: Concept(**fields) for name, fields in params.concepts.items()}
    profiles, thresholds = [], []
    for tokenizer, early, counts in zip(
        map(Tokenizer.load, inputs.tokenizers), inputs.early, inputs.counts, strict=True
    ):
        timelines, summaries = (
            [path for path in paths if Path(path).parent.name == tokenizer.spec.name]
            for paths in (inputs.timelines, inputs.summaries)
        )
        losses = [read_json(path, "timeline_summary")["counts"] for path in summaries]
        profiles.append(tokenization_summary(tokenizer, Timelines.open(timelines), Timelines.open([early]), losses))
        thresholds.append(threshold_survival(tokenizer, TrainingCounts.load(Path(counts)), outcomes, concepts))
    write_table(pl.DataFrame(profiles, infer_schema_length=None), snakemake.output.tokenizations, params.data)
    write_table(pl.concat(thresholds), snakemake.output.thresholds, params.data)
