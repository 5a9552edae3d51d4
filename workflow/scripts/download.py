from pathlib import Path

from _job import job
from repbench.sources.mimic.download import download_demo

with job(snakemake):
    download_demo(snakemake.config["demo_url"], Path(snakemake.output[0]))
