from pathlib import Path

from _job import job
from repbench.notes.corpus import TEXTS
from repbench.notes.tokenizing import write_wordpieces, write_words

with job(snakemake):
    texts, folder = Path(snakemake.input.corpus, TEXTS), Path(snakemake.output[0])
    if snakemake.input.tokenizer:
        write_wordpieces(texts, Path(snakemake.input.tokenizer), folder, snakemake.params.data)
    else:
        write_words(texts, folder, snakemake.params.data)
