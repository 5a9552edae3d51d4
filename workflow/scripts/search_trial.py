from repbench.job import job
from repbench.model.device import devices_of
from repbench.model.job_setup import training_job
from repbench.model.pretrain import trial
from repbench.storage import write_json
from repbench.timelines import Timelines

with job(snakemake), devices_of(snakemake) as devices:
    training = training_job(snakemake, float(snakemake.wildcards.rate), snakemake.params.seed)
    result = trial(Timelines.open(training.timelines), training.rate, lambda: training.run(devices))
    write_json(result, snakemake.output[0], "search", snakemake.params.data)
