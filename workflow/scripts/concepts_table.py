from repbench.job import job
from repbench.cohort.concepts import summarise_concepts
from repbench.config.concepts import Concept
from repbench.frames import read_frame, write_table

with job(snakemake):
    shards = (read_frame(path, "events") for path in snakemake.input.events)
    concepts = {name: Concept(**plain) for name, plain in snakemake.params.concepts.items()}
    table = summarise_concepts(shards, read_frame(snakemake.input.codes, "codes"), concepts)
    write_table(table, snakemake.output[0], snakemake.params.data)
