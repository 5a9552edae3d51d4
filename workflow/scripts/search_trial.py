from repbench.job import job
from repbench.model.device import choose_device
from repbench.model.pretrain import trial
from repbench.model.settings import Training
from repbench.storage import write_json
from repbench.timelines import Timelines

with job(snakemake):
    params, rate = snakemake.params, float(snakemake.wildcards.rate)
    timelines, training = Timelines.open(snakemake.input.timelines), Training.from_plain(params.training)
    result = trial(timelines, training, rate, params.seed, choose_device(snakemake.threads))
    write_json(result, snakemake.output[0], "search", params.data)
