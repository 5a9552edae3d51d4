"""One trainer for events and notes, with its devices, ranks, saves, optimizers and learning-rate search."""
