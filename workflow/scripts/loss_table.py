from itertools import product

from repbench.job import job
from repbench.analysis.curves import LOSS_CURVE, loss_table
from repbench.frames import read_table, write_table

with job(snakemake):
    params = snakemake.params
    runs = zip(product(params.arms, params.seeds), snakemake.input, strict=True)
    write_table(loss_table({run: read_table(path, LOSS_CURVE) for run, path in runs}), snakemake.output[0], params.data)
