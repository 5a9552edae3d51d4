from _job import job
from repbench.config.concepts import Concept
from repbench.io.frames import write_table
from repbench.report.topics.embeddings import Learned, boundary_table, geometry_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    files = zip(params.arms, inputs.tokenizers, inputs.counts, inputs.checkpoints, strict=True)
    arms = {arm: Learned.load(*paths) for arm, *paths in files}
    concepts = {name: Concept(**plain) for name, plain in params.concepts.items()}
    analyse = geometry_table if snakemake.wildcards.analysis == "embeddings" else boundary_table
    write_table(analyse(arms, concepts, params.min_count), snakemake.output[0], params.data)
