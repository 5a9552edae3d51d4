from repbench.job import job
from repbench.analysis.differences import best_arms
from repbench.analysis.tables import read_tables
from repbench.evaluation.schemas import HEADLINE_OF_TASK
from repbench.frames import write_table

with job(snakemake):
    tables, params = read_tables(snakemake.input), snakemake.params
    for task, metric in HEADLINE_OF_TASK.items():
        best = best_arms(tables["metrics"], tables["verdicts"], metric)
        write_table(best, snakemake.output[task], params.data)
