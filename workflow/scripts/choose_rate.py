from dataclasses import replace

from _job import job
from repbench.io.storage import read_json, write_json
from repbench.training.search import best_rate, extended


def try_rate(rate: float) -> float | None:
    # Many searches need no more trials, and torch is slow to import.
    from repbench.io.timelines import Timelines
    from repbench.model.job_setup import training_job
    from repbench.model.pretrain import trial
    from repbench.training.device import devices_of

    training = training_job(snakemake, rate, snakemake.params.seed)
    training = replace(training, resume_folder=f"{training.resume_folder}/rate-{rate}")
    with devices_of(snakemake) as devices:
        return trial(Timelines.open(training.timelines), rate, lambda: training.run(devices))["tuning_loss"]


with job(snakemake):
    trials = [read_json(path, "search") for path in snakemake.input.trials]
    losses = {trial["learning_rate"]: trial["tuning_loss"] for trial in trials}
    losses = extended(losses, snakemake.params.extensions["most"], try_rate)
    tried = [{"learning_rate": rate, "tuning_loss": losses[rate]} for rate in sorted(losses)]
    choice = {"learning_rate": best_rate(losses), "trials": tried}
    write_json(choice, snakemake.output[0], "search", snakemake.params.data)
