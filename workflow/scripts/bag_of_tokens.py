from pathlib import Path

from _job import job
from repbench.checks.future import Rewritten
from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.bag import audit_bag, bag_of_tokens, early_timelines, fused_deciles
from repbench.io.frames import read_frame, write_frame
from repbench.tokens.apply import TOKENIZED_COLUMNS, Window
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.fit import fit_tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    spec, window = fused_deciles(Tokenization(**params.reference)), Window(**params.window)
    tokenizer = fit_tokenizer(TrainingCounts.load(Path(inputs.counts)), spec, params.categories, **params.fitting)
    admissions, codes = read_frame(inputs.admissions, "admissions"), read_frame(inputs.codes, "codes")
    shards = (read_frame(path, "events", TOKENIZED_COLUMNS) for path in inputs.events)
    timelines = early_timelines(tokenizer, shards, admissions, codes, window)
    audit_bag(tokenizer, timelines, Rewritten.load(Path(inputs.sample)), window)
    write_frame(bag_of_tokens(timelines, params.limits["features"]), snakemake.output[0], "hidden", params.data)
