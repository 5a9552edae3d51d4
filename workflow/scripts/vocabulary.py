from pathlib import Path

from _job import job
from repbench.config.arms import Tokenization
from repbench.config.concepts import Concept
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.fit import fit_tokenizer

with job(snakemake):
    params, counts = snakemake.params, TrainingCounts.load(Path(snakemake.input.counts))
    spec = Tokenization(**params.tokenizer["spec"])
    ranged = [Concept(**concept) for concept in params.tokenizer["ranged_concepts"]]
    tokenizer = fit_tokenizer(counts, spec, ranged=ranged, **params.tokenizer["options"])
    tokenizer.save(snakemake.output[0], params.data)
