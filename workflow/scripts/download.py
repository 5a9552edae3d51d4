from pathlib import Path

from repbench.job import job
from repbench.sources.download import download_demo

with job(snakemake):
    download_demo(snakemake.config["demo_url"], Path(snakemake.output[0]))
