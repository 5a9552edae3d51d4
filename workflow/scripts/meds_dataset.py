from pathlib import Path

from repbench.job import job
from repbench.config.site import Columns
from repbench.sources.meds_folder import add_meds
from repbench.sources.mimic import add_mimic
from repbench.sources.synthetic import add_synthetic
from repbench.sources.writer import writing_meds

with job(snakemake):
    params, source, folder = (
        snakemake.params,
        snakemake.params.source,
        Path(snakemake.config[snakemake.params.folder_key]),
    )
    limits = {"threads": snakemake.threads, "memory_mb": snakemake.resources.mem_mb}
    with writing_meds(Path(snakemake.output[0]), params.data, **params.layout, **limits) as writer:
        if params.kind == "synthetic":
            add_synthetic(writer, source["patients"], source["seed"])
        elif params.kind == "mimic":
            add_mimic(writer, folder, drop_missing_storetime=source["missing_storetime"] == "drop")
        else:
            add_meds(writer, folder, Columns(**source["columns"]))
