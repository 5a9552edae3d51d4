from pathlib import Path

from _job import job
from repbench.notes.corpus import write_corpus
from repbench.sources.reading import SourceReading

with job(snakemake):
    params, files = snakemake.params, {role: Path(path) for role, path in snakemake.config["notes_files"].items()}
    folder, reading = Path(snakemake.output[0]), SourceReading(**params.reading)
    write_corpus(params.kind, files, folder, data_name=params.data, reading=reading, **params.patients)
