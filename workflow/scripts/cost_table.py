import polars as pl

from _job import job
from repbench.checks.cost import arm_cost, choose_speed
from repbench.io.frames import write_table
from repbench.io.storage import read_json
from repbench.io.timelines import Timelines
from repbench.model.settings import Training
from repbench.model.sizing import with_matched_width

with job(snakemake):
    params, rows = snakemake.params, []
    gpu_check = read_json(snakemake.input.gpu_check, "gpu_check") if snakemake.input.gpu_check else None
    for arm, (paths, training, trials) in params.arms.items():
        timelines, early = Timelines.open(paths), Timelines.open([params.early[arm]])
        training = Training.from_dict(with_matched_width(training, timelines.layout))
        speed = choose_speed(params.recipes[arm], params.gpu_tflops, gpu_check)
        rows.append({"arm": arm, **arm_cost(timelines, early, training, params.seeds[arm], trials, speed)})
    write_table(pl.DataFrame(rows), snakemake.output[0], params.data)
