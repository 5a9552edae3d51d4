from _job import job
from repbench.io.frames import write_table
from repbench.io.storage import read_json
from repbench.notes.job_setup import notes_job
from repbench.notes.search import search_rate
from repbench.training.device import devices_of

with job(snakemake), devices_of(snakemake) as devices:
    params, log = snakemake.params, str(snakemake.log[0])
    training, grid = notes_job(snakemake, params.seed), [read_json(path, "search") for path in snakemake.input.trials]
    losses = {trial["learning_rate"]: trial["tuning_loss"] for trial in grid}
    trials = search_rate(
        training.examples,
        losses,
        training.rate,
        params.extensions,
        lambda rate: training.at_rate(rate).trial(devices, log),
    )
    write_table(trials, snakemake.output[0], params.data)
