from pathlib import Path

from _job import job
from repbench.sources.synthetic.notes import write_synthetic_notes

with job(snakemake):
    source = snakemake.params.source
    write_synthetic_notes(Path(snakemake.output[0]), **{**source, "phenotypes": dict(source["phenotypes"])})
