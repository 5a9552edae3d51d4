import polars as pl

from repbench.job import job
from repbench.config.arms import Arm
from repbench.evaluation.schemas import METRICS
from repbench.frames import read_table
from repbench.report.figures import save_figure
from repbench.report.sweep import ExperimentView

with job(snakemake):
    params = snakemake.params
    arms = {name: Arm(**plain) for name, plain in params.arms.items()}
    view = ExperimentView(params.title, params.data, arms, params.reference, params.outcome_titles, params.interval)
    metrics = pl.concat(read_table(path, METRICS) for path in snakemake.input)
    save_figure(snakemake.wildcards.figure, metrics, view, snakemake.output.pdf, snakemake.output.png)
