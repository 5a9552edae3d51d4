from _job import job
from repbench.io.frames import write_table
from repbench.notes.parameters import parameter_table

with job(snakemake):
    write_table(parameter_table(), snakemake.output[0], snakemake.params.data)
