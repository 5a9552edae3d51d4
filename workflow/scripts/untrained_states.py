from _job import job, job_devices
from repbench.io.storage import write_parquet
from repbench.io.timelines import Timelines
from repbench.model.extract import hidden_states
from repbench.model.network import initial_model
from repbench.model.settings import Architecture
from repbench.model.sizing import sized

with job(snakemake), job_devices(snakemake) as devices:
    params, timelines = snakemake.params, Timelines.open(snakemake.input.timelines)
    architecture = Architecture(**sized(params.model, timelines.layout)["architecture"])
    model = initial_model(architecture, timelines.layout, int(snakemake.wildcards.seed))
    write_parquet(
        hidden_states(model, timelines, devices[0], params.pooling), snakemake.output[0], "hidden", params.data
    )
