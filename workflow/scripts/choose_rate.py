from repbench.job import job
from repbench.model.search import best_rate
from repbench.storage import read_json, write_json

with job(snakemake):
    rate = best_rate([read_json(path, "search") for path in snakemake.input])
    write_json({"learning_rate": rate}, snakemake.output[0], "search", snakemake.params.data)
