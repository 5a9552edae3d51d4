from _job import job
from repbench.io.frames import write_table
from repbench.io.schemas import HEADLINE_OF_TASK
from repbench.report.table_files import read_tables
from repbench.report.topics.differences import best_arms

with job(snakemake):
    tables, params = read_tables(snakemake.input), snakemake.params
    for task, metric in HEADLINE_OF_TASK.items():
        best = best_arms(tables["metrics"], tables["verdicts"], metric)
        write_table(best, snakemake.output[task], params.data)
