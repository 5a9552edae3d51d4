"""The program that torchrun starts for each rank."""

import sys
from pathlib import Path

from repbench.io.timelines import Timelines
from repbench.model.learning import Learner
from repbench.model.settings import Training
from repbench.model.training_job import TrainingJob
from repbench.training.launch import as_rank

if __name__ == "__main__":
    with as_rank(Path(sys.argv[1])) as (orders, device, ranks):
        job = TrainingJob(**orders["job"])
        timelines, training = Timelines.open(job.timelines), Training.from_plain(job.training)
        Learner(timelines, training, job.rate, job.seed, device, ranks).learn(job.saver(orders["identity"]))
