from _job import job
from repbench.io.storage import write_json
from repbench.io.timelines import Timelines
from repbench.model.job_setup import training_job
from repbench.model.pretrain import trial
from repbench.training.device import devices_of

with job(snakemake), devices_of(snakemake) as devices:
    training = training_job(snakemake, float(snakemake.wildcards.rate), snakemake.params.seed)
    result = trial(Timelines.open(training.timelines), training.rate, lambda: training.run(devices))
    write_json(result, snakemake.output[0], "search", snakemake.params.data)
