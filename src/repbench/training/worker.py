"""The program that torchrun starts for each rank of a training."""

import sys
from pathlib import Path

from repbench.training.distributed import worker_process
from repbench.training.job import TrainingJob

if __name__ == "__main__":
    with worker_process(Path(sys.argv[1])) as (worker_args, device, ranks):
        TrainingJob.run_worker(worker_args, device, ranks)
