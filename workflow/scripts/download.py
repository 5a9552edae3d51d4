from pathlib import Path

from _job import job
from repbench.sources.download import download

with job(snakemake):
    published = snakemake.params.published
    download(snakemake.config["demo_url"] or published["url"], published["files"], Path(snakemake.output[0]))
