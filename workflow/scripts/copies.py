import shutil

from _job import job
from repbench.io.files import atomic_write

with job(snakemake):
    for source, target in zip(snakemake.input, snakemake.output, strict=True):
        with atomic_write(target) as partial:
            shutil.copyfile(source, partial)
