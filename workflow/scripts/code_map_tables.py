from pathlib import Path

from _job import job
from repbench.io.frames import write_table
from repbench.report.topics.code_maps import code_map_tables
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    arms = {
        arm: (Tokenizer.load(tokenizer), TrainingCounts.load(Path(counts)).codes)
        for arm, tokenizer, counts in zip(params.arms, inputs.tokenizers, inputs.counts, strict=True)
    }
    for table, path in zip(code_map_tables(arms, params.min_count), snakemake.output, strict=True):
        write_table(table, path, params.data)
