from pathlib import Path

from _job import job
from repbench.sources.ingest import add_source
from repbench.sources.reading import SourceReading
from repbench.sources.synthetic.simulation import add_synthetic
from repbench.sources.writer import writing_meds

with job(snakemake):
    params, source, folder = (
        snakemake.params,
        snakemake.params.source,
        Path(snakemake.config[snakemake.params.folder_key]),
    )
    limits = {"threads": snakemake.threads, "memory_mb": snakemake.resources.mem_mb}
    reading = SourceReading(**source["reading"])
    with writing_meds(Path(snakemake.output[0]), params.data, **params.layout, **limits, reading=reading) as writer:
        if params.kind == "synthetic":
            add_synthetic(writer, source["patients"], source["seed"])
        else:
            add_source(writer, params.kind, folder)
