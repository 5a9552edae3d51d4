from pathlib import Path

from _job import job
from repbench.notes.corpus import write_corpus
from repbench.sources.reading import SourceReading

with job(snakemake):
    params, files = snakemake.params, {role: Path(path) for role, path in snakemake.config["notes_files"].items()}
    write_corpus(
        params.kind, files, Path(snakemake.output[0]), params.split_seed, params.data, SourceReading(**params.reading)
    )
