"""The program that torchrun starts for each rank of a model of notes."""

import sys
from pathlib import Path

from repbench.model.launch import as_rank
from repbench.notes.training_job import NotesJob

if __name__ == "__main__":
    with as_rank(Path(sys.argv[1])) as (orders, device, ranks):
        NotesJob(**orders["job"]).learn(orders["identity"], device, ranks)
