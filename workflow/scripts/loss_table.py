from itertools import product

from _job import job
from repbench.io.frames import read_table, write_table
from repbench.report.topics.curves import LOSS_CURVE, loss_table

with job(snakemake):
    params = snakemake.params
    runs = zip(product(params.arms, params.seeds), snakemake.input, strict=True)
    write_table(loss_table({run: read_table(path, LOSS_CURVE) for run, path in runs}), snakemake.output[0], params.data)
