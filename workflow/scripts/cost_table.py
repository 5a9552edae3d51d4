import polars as pl

from repbench.job import job
from repbench.checks.cost import arm_cost
from repbench.frames import write_table
from repbench.model.settings import Training
from repbench.timelines import Timelines

with job(snakemake):
    params, rows = snakemake.params, []
    for arm, (paths, training, trials) in params.arms.items():
        cost = arm_cost(Timelines.open(paths), Training.from_plain(training), params.seeds, trials, params.gpu_tflops)
        rows.append({"arm": arm, **cost})
    write_table(pl.DataFrame(rows), snakemake.output[0], params.data)
