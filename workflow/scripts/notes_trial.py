from _job import job
from repbench.io.storage import write_json
from repbench.notes.job_setup import notes_job
from repbench.training.device import devices_of

with job(snakemake), devices_of(snakemake) as devices:
    rate = float(snakemake.wildcards.rate)
    loss = notes_job(snakemake, snakemake.params.seed).at_rate(rate).trial(devices, str(snakemake.log[0]))
    write_json({"learning_rate": rate, "tuning_loss": loss}, snakemake.output[0], "search", snakemake.params.data)
