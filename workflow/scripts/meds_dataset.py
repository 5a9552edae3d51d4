from pathlib import Path

from _job import job
from repbench.sources.reading import SourceReading
from repbench.sources.registry import SOURCES, add_source
from repbench.sources.source import Source
from repbench.sources.writer import writing_meds

with job(snakemake):
    params, reading = snakemake.params, SourceReading(**snakemake.params.source["reading"])
    folder = Path(snakemake.config[params.folder_key])
    files = tuple(SOURCES[params.kind].files(folder, reading.encoding))
    source = Source(params.kind, params.data, folder, files, encoding=reading.encoding, parameters=params.source)
    limits = {"threads": snakemake.threads, "memory_mb": snakemake.resources.mem_mb}
    with writing_meds(Path(snakemake.output[0]), params.data, **params.layout, **limits, reading=reading) as writer:
        add_source(writer, source)
