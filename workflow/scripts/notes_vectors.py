from pathlib import Path

from _job import job
from repbench.notes.examples import UNCROPPED, Examples
from repbench.notes.word_vectors import learn_vectors, read_vectors

with job(snakemake):
    examples = Examples(Path(snakemake.input.task), Path(snakemake.input.tokens), UNCROPPED)
    if location := snakemake.params.location:
        vectors = read_vectors(Path(snakemake.config["notes_local"][location]), set(examples.tokens.words()))
    else:
        vectors = learn_vectors(examples)
    vectors.write(snakemake.output[0], snakemake.params.data)
