import shutil

from repbench.job import job
from repbench.files import whole

with job(snakemake):
    for source, target in zip(snakemake.input, snakemake.output, strict=True):
        with whole(target) as partial:
            shutil.copyfile(source, partial)
