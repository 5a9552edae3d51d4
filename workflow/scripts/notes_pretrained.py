from pathlib import Path

from _job import job
from repbench.notes.pretrained import fetch_bert, fetch_tokenizer

with job(snakemake):
    name, fetch = snakemake.params.location, fetch_bert if snakemake.wildcards.part == "bert" else fetch_tokenizer
    fetch(snakemake.config["notes_local"].get(name, name), Path(snakemake.output[0]), snakemake.wildcards.pretrained)
