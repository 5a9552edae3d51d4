from pathlib import Path

from repbench.job import job
from repbench.sources.synthetic_notes import write_synthetic_notes

with job(snakemake):
    source = snakemake.params.source
    write_synthetic_notes(Path(snakemake.output[0]), **{**source, "phenotypes": dict(source["phenotypes"])})
