from _job import job
from repbench.io.frames import write_table
from repbench.io.storage import read_json
from repbench.report.tables import models_table, training_table

with job(snakemake):
    params, runs = snakemake.params, [read_json(path, "training") for path in snakemake.input]
    write_table(models_table(runs, params.tokenizations), snakemake.output.models, params.data)
    write_table(training_table(runs), snakemake.output.training, params.data)
