"""The program that torchrun starts for each rank."""

import json
import logging
import os
import sys
from pathlib import Path

import torch
import torch.distributed

from repbench.job import reporting
from repbench.errors import RepbenchError
from repbench.model.learning import Learner
from repbench.model.ranks import Ranks
from repbench.model.settings import Training
from repbench.model.training_job import FAILURE, ORDERS, TrainingJob
from repbench.timelines import Timelines


def main(folder: Path) -> None:
    orders = json.loads((folder / ORDERS).read_bytes())
    job, ranks = TrainingJob(**orders["job"]), Ranks(int(os.environ["RANK"]), len(orders["devices"]))
    device = torch.device(orders["devices"][ranks.own])
    torch.set_num_threads(orders["threads"])
    with reporting(job.log):
        if ranks.own:
            logging.getLogger("repbench").setLevel(logging.ERROR)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        timelines, training = Timelines.open(job.timelines), Training.from_plain(job.training)
        try:
            Learner(timelines, training, job.rate, job.seed, device, ranks).learn(job.saver(orders["identity"]))
        except RepbenchError as error:
            own = folder / f"rank-{ranks.own}"
            own.write_text(json.dumps([type(error).__name__, str(error)]), encoding="utf-8")
            own.replace(folder / FAILURE)
            sys.exit(1)
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
