"""The program that torchrun starts for each rank of a model of notes."""

import sys
from pathlib import Path

from repbench.notes.training_job import NotesJob
from repbench.training.launch import as_rank

if __name__ == "__main__":
    with as_rank(Path(sys.argv[1])) as (orders, device, ranks):
        NotesJob(**orders["job"]).learn(orders["identity"], device, ranks)
