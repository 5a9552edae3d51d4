from repbench.job import job
from repbench.baselines.bag import bag_of_tokens
from repbench.frames import write_frame
from repbench.timelines import Timelines

with job(snakemake):
    states = bag_of_tokens(Timelines.open(snakemake.input.timelines), snakemake.params.features)
    write_frame(states, snakemake.output[0], "hidden", snakemake.params.data)
