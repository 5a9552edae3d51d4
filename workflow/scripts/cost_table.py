import polars as pl

from repbench.job import job
from repbench.checks.cost import arm_cost
from repbench.frames import write_table
from repbench.model.settings import Training
from repbench.model.sizing import sized
from repbench.timelines import Timelines

with job(snakemake):
    params, rows = snakemake.params, []
    for arm, (paths, training, trials) in params.arms.items():
        timelines = Timelines.open(paths)
        training = Training.from_plain(sized(training, timelines.layout))
        rows.append({"arm": arm, **arm_cost(timelines, training, params.seeds, trials, params.gpu_tflops)})
    write_table(pl.DataFrame(rows), snakemake.output[0], params.data)
