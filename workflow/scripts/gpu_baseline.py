from _job import job, job_devices
from repbench.io.storage import write_parquet
from repbench.io.timelines import Timelines
from repbench.pipeline.fingerprints import import_unchanged

with job(snakemake), job_devices(snakemake) as devices:
    params, timelines = snakemake.params, Timelines.open([snakemake.input.timelines])
    *_, import_path, fingerprint = params.baseline
    compute_states = import_unchanged(import_path, fingerprint)
    states = compute_states(timelines, params.model, int(snakemake.wildcards.seed), params.pooling, devices[0])
    write_parquet(states, snakemake.output[0], "hidden", params.data)
